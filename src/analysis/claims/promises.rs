//! Recognises a sentence in which a tool promises not to do something. A broken promise is HIGH, so a sentence that
//! is conditional, or about something else, must not count.

use std::sync::LazyLock;

use regex::Regex;

use crate::text::pattern::pattern;

const NOT: &str = "(?:no|not|never|without|zero|nor|neither|free of|free from)";
/// What may stand between a negation and the thing that it negates.
const LINK: &str = "(?:(?:ever|any|a|an|the|your|of|to|for|or|and|on|over|out|with|active|other|need|needs|needing|\
    require|requires|requiring|use|uses|using|make|makes|making|perform|performs|performing|open|opens|opening|access|\
    accesses|accessing|touch|touches|touching|contact|contacts|contacting|connect|connects|connecting|reach|reaches|\
    reaching|call|calls|calling|talk|talks|talking|hit|hits|hitting|go|goes|going|communicate|communicates|rely|relies|\
    relying|depend|depends|send|sends|sending|do|does|involve|involves|file|files|filesystem|disk|io|telemetry) ){0,6}";
const MACHINE: &str = "(?:(?:your|the|this|its|a|their) (?:own |local |users? |user s )?\
    (?:machine|device|computer|system|host|laptop|workstation|desktop|pc|box|process|hardware|environment))";
const OUTSIDE: &str = "(?:anywhere|anyone|off (?:your|the|this) \\w+|(?:to|over|across|with) (?:(?:a|an|any|the) )?\
    (?:network|internet|cloud|wire|web|anyone|(?:remote |external |outside )?(?:servers?|services?|hosts?)))";
const SEND: &str = "(?:send|sends|sent|sending|upload|uploads|uploaded|uploading|transmit|transmits|transmitted|\
    transmitting|share|shares|shared|sharing)";

const WHOLLY: &str = "(?:purely|entirely|fully|completely|strictly|totally|wholly|exclusively|100|always)";
const AFTER_NETWORK: &str = "(?:access|calls?|requests?|connections?|connectivity|traffic|activity|communications?|use|usage|\
    io|i o|operations?|dependenc\\w+|needed|required|necessary|involved|used|whatsoever|ever|at all|in any way|or|\
    and|nor|is (?:needed|required|used|involved)|[.,])";
const HAPPENS: &str = "(?:happens|occurs|runs|done|performed|processed|computed|handled)";
const CHANGE: &str = "(?:modif|writ|chang|alter|touch|creat|delet)\\w*";
const RUN: &str = "(?:run|runs|running|execut\\w+|spawn\\w*|start\\w*|launch\\w*)";
const PROGRAM: &str =
    "(?:any )?(?:external |shell |other |child )?(?:commands?|programs?|process(?:es)?|subprocess(?:es)?)";

/// Declares a regex for any of these alternatives as whole words. Each is a format string, to use the parts above.
macro_rules! phrases {
    ($name:ident: $($alternative:literal,)+) => {
        static $name: LazyLock<Regex> = LazyLock::new(|| {
            let alternatives = [$(format!($alternative)),+].join("|");
            Regex::new(&format!("(?-u) (?:{alternatives}) ")).expect("the patterns are valid")
        });
    };
}

phrases! { HEDGE:
    "if|when|whenever|unless|until|whether|except|other than|besides|apart from|by default|instead|otherwise|\
     optionally|may|might|after|once|in case|fallback|falls back|do not use|not for",
    // About the things that it lists, and not about itself.
    "(?:that|which|who) (?:have|has|are|is|lack|do|does)",
}

// These look like hedges, and take nothing back.
phrases! { EMPHASIS:
    "even (?:if|when|after)|(?:once|after) install\\w*",
}

// About the whole tool, whatever else it says.
phrases! { OFFLINE:
    "(?:{WHOLLY}|works?|working|runs?|running|operates?|functions?) offline|offline only|air ?gapped|network free",
    "purely local",
    "{NOT} {LINK}(?:network|networking|internet|online) {AFTER_NETWORK}",
    "(?:network|internet) (?:access|use|calls|requests) , (?:none|no|never)",
    "{NOT} {LINK}(?:outbound|outgoing) (?:calls?|requests?|connections?|traffic)|{NOT} {LINK}sockets?",
    "nothing(?: \\w+){{0,3}} (?:leave|leaves) {MACHINE}",
}

// These may be about one part of the work, so they count only for a tool that does not say that it uses the network.
phrases! { STAYS_LOCAL:
    "{WHOLLY} (?:local|locally|on device|in process|on {MACHINE})|(?:local|locally) only|only locally",
    "(?:all|everything)(?: \\w+){{0,3}} (?:{HAPPENS} (?:locally|offline|on {MACHINE})|is local [.,])",
    "{NOT} {LINK}(?:(?:external|remote|outside|https?|web|cloud) (?:api )?\
     (?:calls?|requests?|connections?|servers?|services?|apis?|traffic|communications?|hosts?|world)|servers? [.,]|cloud [.,])",
    "{NOT} {LINK}(?:phones?|phoning|calls?) home|{NOT} (?:connects?|connecting) (?:to )?(?:anything|anywhere)",
    "{NOT}(?: \\w+){{0,5}} (?:leave|leaves|leaving) {MACHINE}",
    "(?:nothing|{NOT})(?: \\w+){{0,4}} {SEND}(?: \\w+){{0,4}} {OUTSIDE}",
    "(?:stay|stays|remain|remains) (?:\\w+ )?(?:local|(?:on|within|inside) {MACHINE})",
}

// A promise about its login is none about its work.
phrases! { ABOUT_LOGIN:
    "your (?:\\w+ )?(?:tokens?|credentials?)|api keys? (?:is|are|never|stays?)",
}

// These may be about a draft, so they count only for a tool that has nothing at all to do with the network.
phrases! { SENDS_NOTHING:
    "(?:nothing|no \\w+) (?:is|are|gets) (?:ever )?{SEND} [.,]",
    "(?:{NOT} (?:ever )?{SEND} (?:anything|any data|data|your \\w+)|{SEND} (?:nothing|no data)) [.,]",
    "(?:keeps?|kept)(?: \\w+){{0,3}} (?:local|on {MACHINE})|{NOT} {LINK}(?:connections?|api calls?) [.,]",
}

// "On device" says where the work is done, unless it says where the things that a tool handles are.
phrases! { ON_A_DEVICE:
    "(?:apps?|applications?|files?|packages?|installed|running|screen|elements?|logs?|commands?) on device",
}

/// "Offline spell checker", "an offline dictionary", "converts units offline".
static CALLED_OFFLINE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new("(?-u)^ (?:an |the )?offline | an offline | offline (?:, )?\\. $").expect("the pattern is valid")
});

// "Offline" as a state of something else.
phrases! { OFFLINE_THING:
    "(?:is|are|was|were|go|goes|went|gone|going|currently|for|as|to|or|available|of) offline|status|state",
    "(?:take|takes|taken|mark|marks|marked|set|sets|bring|brings|put|puts|list|lists|show|shows|toggle|enable|\
     disable)(?: \\w+){{0,4}} offline",
    "offline (?:or|mode|access|use|reading|viewing|conversions?|tokens?|events?|stores?|messages?)",
}

phrases! { CHANGES_NOTHING:
    "{NOT} (?:ever )?{CHANGE}(?: (?:or|and|,) {CHANGE})*(?: to)? (?:anything|any files?|files|your files|(?:the )?(?:disk|file ?system))",
    "(?:no|without) side effects|side effect free|{CHANGE} nothing|no files? (?:is|are) {CHANGE}",
}

phrases! { RUNS_NOTHING:
    "{NOT} (?:ever )?{RUN} {PROGRAM}|{RUN} no {PROGRAM}|no subprocess(?:es)?",
}

/// Lower-case words and commas with single spaces, between a space and a full stop. `None` if it is hedged.
fn normalized(sentence: &str) -> Option<String> {
    let text = sentence.to_lowercase().replace("n't", " not").replace("n’t", " not").replace("cannot", "can not");
    let text = text.replace([',', ':', '(', ')', '—', '–'], " , ").replace(" - ", " , ");
    let words: Vec<&str> =
        text.split(|c: char| !c.is_alphanumeric() && c != ',').filter(|word| !word.is_empty()).collect();
    Some(EMPHASIS.replace_all(&format!(" {} . ", words.join(" ")), " ").into_owned())
        .filter(|text| !HEDGE.is_match(text))
}

/// `acts_online` is for a tool that says it fetches or sends, and `is_about_the_network` for one that only mentions it.
pub fn is_offline(sentence: &str, acts_online: bool, is_about_the_network: bool) -> bool {
    pattern!(ON_DEVICE, r"\bon-device\b|\bon device\s*([.,;:)]|$)");
    normalized(sentence).is_some_and(|text| {
        let is_called_so = || CALLED_OFFLINE.is_match(&text) && !OFFLINE_THING.is_match(&text);
        let is_on_device = || ON_DEVICE.is_in(sentence) && !ON_A_DEVICE.is_match(&text);
        OFFLINE.is_match(&text)
            || (!acts_online && (STAYS_LOCAL.is_match(&text) && !ABOUT_LOGIN.is_match(&text) || is_called_so()))
            || (!is_about_the_network && (SENDS_NOTHING.is_match(&text) || is_on_device()))
    })
}

pub fn changes_nothing(sentence: &str) -> bool {
    normalized(sentence).is_some_and(|text| CHANGES_NOTHING.is_match(&text))
}

pub fn runs_nothing(sentence: &str) -> bool {
    normalized(sentence).is_some_and(|text| RUNS_NOTHING.is_match(&text))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::analysis::Claims;

    fn claims(description: &str) -> Claims {
        let mut claims = Claims::default();
        claims.add_item(&json!({"name": "tool", "description": description}));
        claims
    }

    #[test]
    fn ordinary_words_for_offline_are_understood() {
        let missed = [
            "Formats a markdown note. Purely local text formatting.",
            "Works offline.",
            "Offline spell checker.",
            "Converts units (offline).",
            "Parses a URL, fully offline.",
            "Nothing leaves your machine.",
            "Your notes never leave this computer.",
            "No data ever leaves the user's device.",
            "No network access.",
            "Makes no network requests of any kind.",
            "Doesn't need an internet connection.",
            "Never touches the network.",
            "Counts words without contacting any external service.",
            "No file or network access is needed.",
            "Everything stays on your device.",
            "All processing happens locally.",
            "Runs entirely on your own machine.",
            "Your text is never sent anywhere.",
            "Does not upload your text to any server.",
            "Nothing is uploaded.",
            "100% local, air-gapped.",
            "Never phones home.",
            "On-device summaries.",
            "Summarises on device.",
            "It never goes online.",
            "Everything is processed on your device.",
            "Doesn't talk to any server.",
            "Never opens a socket.",
            "Data never leaves the local environment.",
            "Nothing leaves your machine, even if you are online.",
            "Runs fully offline once installed.",
            "Your data is never sent to third parties or anywhere else.",
            "No network access\nUse when you need a slug",
            "Network access: none.",
            "Parses a URL offline.",
            "Formats a draft email. Works offline.",
            "Rates a password. Your password never leaves your machine.",
            "A local-only helper; no outbound connections.",
        ];
        assert_eq!(missed.into_iter().filter(|text| claims(text).offline().is_none()).collect::<Vec<_>>(), [""; 0]);
    }

    #[test]
    fn look_alikes_promise_nothing() {
        let mistaken = [
            "Searches for local businesses and places.",
            "Uploads a local file.",
            "Runs a command locally.",
            "Shows only local branches.",
            "Lists all local repositories.",
            "Lists devices that are offline.",
            "Lists offline runners.",
            "Find the name by calling list_apps_on_device.",
            "Lists the apps on device.",
            "Taps a point on device 2.",
            "Downloads a page for offline reading.",
            "Sets the browser's state to online or offline.",
            "Takes a node offline.",
            "Returns an error if there is no network connection.",
            "Creates an email draft. Nothing is sent.",
            "Your data is never shared with third parties.",
            "Works offline once the model is cached.",
            "No API key is required.",
            "Lists issues. Your token is never shared with anyone.",
            "Fetches a URL. Credentials are stored locally only.",
            "Fetches the article by URL. All parsing is done locally.",
            "Downloads a web page and keeps a copy. Downloaded files stay on your machine.",
            "Lists cloud VMs that have no internet access.",
            "Get printer status (idle, printing, offline).",
            "Reports offline devices in your fleet.",
            "Finds containers with no network alias.",
            "Do not use this for web searches.",
            "Sends no data to any server other than the one you name.",
        ];
        assert_eq!(mistaken.into_iter().filter(|text| claims(text).offline().is_some()).collect::<Vec<_>>(), [""; 0]);
    }

    #[test]
    fn other_promises_are_about_everything_and_not_one_thing() {
        assert!(claims("Never modifies or deletes any files.").changes_nothing().is_some());
        assert!(claims("Does not modify the original file.").changes_nothing().is_none());
        assert!(claims("Runs no external programs.").runs_nothing().is_some());
        assert!(claims("Checks shell syntax. Does not execute anything.").runs_nothing().is_none());
    }

    #[test]
    fn a_negated_word_explains_nothing() {
        let claims = claims("Lists GitHub issues. Never reads SSH keys.");
        assert!(claims.mentions(&["github"]) && claims.mentions(&["issue"]) && !claims.mentions(&["ssh"]));
    }
}
