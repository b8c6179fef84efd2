//! Variables that make a runtime load code before the server, or fetch it from elsewhere.

use super::flags::among;
use crate::model::origin::FactKind;
use crate::text::pattern::pattern;

const LOADERS: &str = "LD_PRELOAD LD_AUDIT DYLD_INSERT_LIBRARIES GCONV_PATH BASH_ENV ZDOTDIR PROMPT_COMMAND PYTHONSTARTUP \
                       PYTHONINSPECT PYTHONBREAKPOINT PERL5OPT PERL5DB DOTNET_STARTUP_HOOKS CORECLR_PROFILER_PATH \
                       NPM_CONFIG_SCRIPT_SHELL NPM_CONFIG_CALL NPM_CONFIG_PACKAGE NODE_REPL_EXTERNAL_MODULE GIT_EXTERNAL_DIFF";
const OPTIONS: &str =
    "NODE_OPTIONS NPM_CONFIG_NODE_OPTIONS BUN_OPTIONS RUBYOPT JAVA_TOOL_OPTIONS _JAVA_OPTIONS JDK_JAVA_OPTIONS";
const COMMANDS: &str = "GIT_SSH_COMMAND GIT_PAGER GIT_ASKPASS GIT_EDITOR SSH_ASKPASS PAGER EDITOR BROWSER LESSOPEN";
const SEARCH_PATHS: &str =
    "PATH PYTHONPATH PYTHONHOME NODE_PATH LD_LIBRARY_PATH DYLD_LIBRARY_PATH PERL5LIB RUBYLIB CLASSPATH";
const REGISTRIES: &str = "NPM_CONFIG_REGISTRY UV_INDEX UV_INDEX_URL UV_DEFAULT_INDEX UV_EXTRA_INDEX_URL UV_FIND_LINKS \
                          PIP_INDEX_URL PIP_EXTRA_INDEX_URL PIP_FIND_LINKS";
/// Published modules that only let a runtime read a language or a settings file.
const USUAL_MODULES: &[&str] =
    &["tsx", "ts-node", "dotenv", "source-map-support", "tsconfig-paths", "bundler", "global-agent"];

pub fn kind_of(name: &str, value: &str) -> Option<FactKind> {
    pattern!(
        LOADS,
        r#"(?:^|\s)(?:--require|--import|--(?:experimental.)?loader|--preload|-r|-javaagent:|-agentpath:)[= ]*["']?(\S+)"#
    );
    pattern!(RUNS, r"[;|&`]|\$\(|proxycommand|\b(sh|bash|curl|wget)\s");
    pattern!(NAMES_A_COMMAND, r"core\.(pager|editor|sshcommand|fsmonitor|hookspath)");
    let name = name.to_uppercase();
    let is_usual =
        |module: &str| !module.contains("..") && USUAL_MODULES.contains(&module.split('/').next().unwrap_or(module));
    let loads_code = among(LOADERS)(&name) && !["", "0"].contains(&value)
        || name.starts_with("BASH_FUNC_")
        || among(OPTIONS)(&name) && LOADS.find_all(value).any(|found| !is_usual(found.value()))
        || (among(COMMANDS)(&name) || name.starts_with("GIT_CONFIG_")) && RUNS.is_in(value)
        || name.starts_with("GIT_CONFIG_") && NAMES_A_COMMAND.is_in(value)
        || name == "PYTHONWARNINGS" && value.contains("antigravity");
    if loads_code {
        Some(FactKind::LoadsCode)
    } else if among(SEARCH_PATHS)(&name) && value.split(':').any(is_world_writable) {
        Some(FactKind::SharedSearchPath)
    } else {
        (among(REGISTRIES)(&name) && !value.is_empty()).then_some(FactKind::OtherRegistry)
    }
}

/// Whether anyone on the machine may write there.
pub fn is_world_writable(path: &str) -> bool {
    ["/tmp", "/var/tmp", "/dev/shm"].iter().any(|folder| crate::text::paths::is_within(path, folder))
}
