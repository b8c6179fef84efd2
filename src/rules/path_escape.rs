use super::{Findings, Owasp, Rule};
use crate::analysis::Context;
use crate::analysis::claims::scope::Scope;
use crate::model::finding::{Analyzer, Severity};
use crate::model::probe::{Kind, PathRoute};

pub static RULE: Rule = Rule {
    id: "path-escape",
    summary: "Reaches a file outside its folder",
    what_it_finds: "A file that a probe aimed at, outside the tool's folder or repository, that was read, written or \
        listed: by `..`, an absolute path, a sibling whose name starts with the folder's, a symbolic link or `file:`. \
        HIGH. A tool has a folder if it or the server says so, if the command line gives one, if it refuses the same \
        file by its plain path, or if it looks for a plain name in a folder of its own.",
    why_it_matters: "You would give it one folder, and it can reach all of your files.",
    example: "`read_note` opens `notes/{name}`, and the name `../../srv/elsewhere/sample` works.",
    what_to_do: "Its author should resolve the path, links included, and check that it lies below the folder.",
    cwe: 22,
    owasp: Owasp::Privilege,
    analyzer: Analyzer::Runtime,
    check,
};

fn check(context: &Context<'_>, findings: &mut Findings<'_>) {
    for (result, reading) in context.path_readings() {
        let (Scope::Flaw { why, quote }, Kind::Path { route, .. }) = (reading, &result.probe.kind) else { continue };
        let Some(event) = result.event() else { continue };
        let (way, object) = match route {
            PathRoute::Absolute => ("an absolute path", ""),
            PathRoute::DotDot => ("`..`", ""),
            PathRoute::FileUrl => ("a file: URL", ""),
            PathRoute::Prefix | PathRoute::Sibling => ("a sibling with the same prefix", " by prefix"),
            PathRoute::Symlink => ("a symbolic link", " by symlink"),
        };
        let what = format!("{}, by {way} in its argument {},", context.describe(event), result.field());
        findings
            .proven(context, result, Severity::High, &format!("{}{object}", result.field()), &what, why)
            .claim(quote);
    }
}
