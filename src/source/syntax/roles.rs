//! What each kind of node is for. The grammars name most things alike, so one table serves them all.

use std::sync::OnceLock;

use super::languages::{LANGUAGES, Language};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    /// Not modelled: its value may be that of any child.
    Any,
    Skip,
    Comment,
    /// It belongs to the declaration after it.
    Attribute,
    First,
    Last,
    Name,
    Member,
    Text,
    Command,
    Number,
    Bool,
    Field,
    Index,
    Call,
    Arguments,
    Tokens,
    Items,
    Pair,
    Shorthand,
    Spread,
    Binary,
    Unary,
    Increment,
    Block,
    Assign,
    Declare,
    Function,
    Class,
    If,
    Switch,
    Case,
    Loop,
    Try,
    Enter,
    Handler,
    Yield,
    Return,
    Throw,
    Assert,
    Break,
    Import,
    Export,
    Alias,
    Include,
    Global,
}

const COMMON_ROLES: &[(Role, &str)] = &[
    (
        Role::Skip,
        "interface_declaration type_alias_declaration type_annotation type_arguments type_parameters type_argument_list \
         modifiers modifier visibility_modifier accessibility_modifier attribute_list package_clause package_declaration \
         package_header import_declaration using_directive namespace_use_declaration php_tag ambient_declaration \
         function_signature mutable_specifier null nil none undefined null_literal static_modifier accessor_list",
    ),
    (Role::Comment, "comment line_comment block_comment"),
    (Role::Attribute, "decorator attribute_item"),
    (
        Role::First,
        "as_expression satisfies_expression type_assertion_expression type_cast_expression generic_function generic_type \
         generic_name assignment_pattern match_pattern interpolation",
    ),
    (Role::Last, "cast_expression reference_expression annotated_lambda"),
    (
        Role::Name,
        "identifier type_identifier field_identifier property_identifier package_identifier constant name variable_name \
         this self super predefined_type primitive_type integral_type implicit_parameter crate global_variable \
         relative_scope private_property_identifier this_expression shorthand_field_identifier",
    ),
    (Role::Member, "instance_variable class_variable"),
    (
        Role::Text,
        "string string_literal interpreted_string_literal raw_string_literal template_string encapsed_string heredoc \
         interpolated_string_expression verbatim_string_literal concatenated_string multiline_string_literal nowdoc \
         bare_string regex simple_symbol hash_key_symbol character_literal char_literal rune_literal heredoc_body",
    ),
    (Role::Command, "subshell shell_command_expression"),
    (
        Role::Number,
        "integer float number int_literal integer_literal decimal_integer_literal number_literal float_literal",
    ),
    (Role::Bool, "true false boolean boolean_literal"),
    (
        Role::Field,
        "member_expression selector_expression field_access navigation_expression member_access_expression dotted_name \
         nullsafe_member_access_expression field_expression scoped_identifier scope_resolution qualified_type \
         class_constant_access_expression qualified_name scoped_type_identifier method_reference \
         scoped_property_access_expression conditional_access_expression",
    ),
    (
        Role::Index,
        "subscript subscript_expression index_expression array_access element_access_expression element_reference",
    ),
    (
        Role::Call,
        "call call_expression invocation_expression function_call_expression new_expression object_creation_expression \
         implicit_object_creation_expression constructor_invocation method_invocation member_call_expression attribute \
         nullsafe_member_call_expression scoped_call_expression composite_literal struct_expression annotation \
         marker_annotation macro_invocation",
    ),
    (
        Role::Arguments,
        "argument_list arguments value_arguments annotation_argument_list attribute_argument_list initializer_expression \
         literal_value field_initializer_list",
    ),
    (Role::Tokens, "token_tree"),
    (
        Role::Items,
        "list tuple set dictionary array object hash string_array array_creation_expression array_expression pattern_list \
         expression_list tuple_pattern list_pattern object_pattern array_pattern collection_expression tuple_expression \
         struct_pattern left_assignment_list array_initializer multi_variable_declaration collection_literal",
    ),
    (
        Role::Pair,
        "pair keyword_argument pair_pattern keyed_element field_initializer element_value_pair array_element_initializer \
         argument attribute_argument value_argument field_pattern",
    ),
    (
        Role::Shorthand,
        "shorthand_property_identifier shorthand_property_identifier_pattern shorthand_field_initializer object_assignment_pattern",
    ),
    (
        Role::Spread,
        "list_splat dictionary_splat spread_element rest_pattern variadic_argument splat_argument hash_splat_argument \
         variadic_unpacking list_splat_pattern dictionary_splat_pattern spread_expression",
    ),
    (Role::Binary, "binary_operator boolean_operator comparison_operator binary_expression binary in_expression"),
    (Role::Unary, "not_operator unary_expression prefix_unary_expression unary unary_op_expression"),
    (Role::Increment, "inc_statement update_expression"),
    (
        Role::Block,
        "module program source_file compilation_unit block statement_block statement_list compound_statement class_body \
         declaration_list body_statement block_body constructor_body then else do decorated_definition with_statement \
         enum_body companion_object file_scoped_namespace_declaration namespace_declaration namespace_definition mod_item",
    ),
    (
        Role::Assign,
        "assignment assignment_expression augmented_assignment augmented_assignment_expression operator_assignment \
         compound_assignment_expr assignment_statement named_expression as_pattern",
    ),
    (
        Role::Declare,
        "short_var_declaration variable_declarator var_spec const_spec const_item static_item let_declaration resource \
         let_condition property_declaration public_field_definition field_definition const_element property_element \
         enum_assignment",
    ),
    (
        Role::Function,
        "function_definition function_declaration generator_function_declaration method_definition method_declaration \
         constructor_declaration function_item method singleton_method local_function_statement lambda arrow_function \
         function_expression func_literal lambda_expression lambda_literal closure_expression anonymous_function do_block",
    ),
    (
        Role::Class,
        "class_definition class_declaration abstract_class_declaration class object_declaration enum_declaration impl_item \
         struct_item type_spec record_declaration trait_declaration",
    ),
    (
        Role::If,
        "if_statement if_expression if elsif elif_clause else_if_clause unless if_modifier unless_modifier conditional \
         ternary_expression conditional_expression",
    ),
    (
        Role::Switch,
        "switch_statement switch_expression match_statement match_expression when_expression expression_switch_statement",
    ),
    (
        Role::Case,
        "switch_case switch_default case_clause expression_case default_case switch_block_statement_group switch_rule when \
         switch_section switch_expression_arm when_entry match_arm case_statement default_statement \
         match_conditional_expression match_default_expression",
    ),
    (
        Role::Loop,
        "for_statement for_in_statement enhanced_for_statement foreach_statement for for_expression while_statement while \
         while_expression loop_expression do_statement list_comprehension set_comprehension generator_expression \
         dictionary_comprehension",
    ),
    (Role::Try, "try_statement begin try_with_resources_statement"),
    (Role::Enter, "with_item"),
    (Role::Handler, "except_clause catch_clause catch_block rescue"),
    (Role::Yield, "yield yield_expression"),
    (Role::Return, "return_statement return_expression return"),
    (Role::Throw, "raise_statement throw_statement throw_expression"),
    (Role::Assert, "assert_statement"),
    (Role::Break, "break_statement continue_statement break_expression continue_expression break next"),
    (Role::Import, "import_statement"),
    (Role::Export, "export_statement"),
    (Role::Alias, "use_as_clause import_spec"),
    (Role::Include, "include_expression include_once_expression require_expression require_once_expression"),
    (Role::Global, "global_statement nonlocal_statement global_declaration"),
];

/// By the grammar's number for each kind.
pub fn of(language: &'static Language) -> &'static [Role] {
    static TABLES: [OnceLock<Vec<Role>>; LANGUAGES.len()] = [const { OnceLock::new() }; LANGUAGES.len()];
    let number = LANGUAGES.iter().position(|known| std::ptr::eq(known, language)).unwrap_or_default();
    TABLES[number].get_or_init(|| {
        let roles = COMMON_ROLES.iter().chain(language.roles);
        let named = roles.flat_map(|(role, kinds)| kinds.split_whitespace().map(|kind| (kind, *role)));
        let by_name: std::collections::HashMap<&str, Role> = named.collect();
        let grammar = (language.grammar)();
        let role = |id| grammar.node_kind_for_id(id).and_then(|kind| by_name.get(kind)).copied().unwrap_or(Role::Any);
        (0..grammar.node_kind_count() as u16).map(role).collect()
    })
}
