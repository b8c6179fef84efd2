//! Collects the sink calls that the interpreter reaches.

use foldhash::HashSet;

use crate::model::code::SinkKind;
use crate::source::syntax::Name;
use crate::source::taint::{FrameKind, Interpreter, RawTrigger, Span, Taint, TaintSource, Value, taints_of};

const MAX_SINK_CALLS: usize = 200_000;

/// A sink call before its spans and taints are turned into evidence.
#[derive(Clone)]
pub struct RawSinkCall {
    pub kind: SinkKind,
    pub api: String,
    pub text: String,
    pub inputs: Vec<Taint>,
    pub payload: Vec<Taint>,
    pub triggers: Vec<RawTrigger>,
    pub span: Span,
    /// A response names its request by index, so a call that does not count is flagged and never removed.
    pub is_dropped: bool,
}

impl RawSinkCall {
    pub fn new(kind: SinkKind, api: String, text: String, span: Span) -> Self {
        let (inputs, payload, triggers) = Default::default();
        Self { kind, api, text, inputs, payload, triggers, span, is_dropped: false }
    }
}

/// What was found from one entry point.
#[derive(Default)]
pub struct Recorder {
    pub sink_calls: Vec<RawSinkCall>,
    /// Each parameter or tool name that was compared with a constant, and the constant.
    pub comparisons: Vec<(TaintSource, Name)>,
    pub is_over_budget: bool,
    replies: HashSet<Name>,
    /// The last `return` of something other than the call's own arguments.
    pub last_return: Option<Span>,
}

impl Recorder {
    pub fn note_return(&mut self, value: &Value, span: Span) {
        if value.taints.iter().any(|taint| taint.is_direct && taint.parameter().is_none()) {
            self.last_return = Some(span);
        }
    }
}

impl Interpreter<'_> {
    /// `object` decides what is done: the command, path, URL or code.
    pub fn record(&mut self, kind: SinkKind, api: &str, object: &Value) {
        self.record_with(kind, api, object, &[]);
    }

    /// For a reply or a log line, which has a payload and no object.
    pub fn record_output(&mut self, kind: SinkKind, api: &str, output: &Value) {
        self.record_with(kind, api, &Value::default(), std::slice::from_ref(output));
    }

    /// `payload` is what is sent, written or returned.
    pub fn record_with(&mut self, kind: SinkKind, api: &str, object: &Value, payload: &[Value]) {
        if self.recorder.sink_calls.len() >= MAX_SINK_CALLS {
            return;
        }
        let on_this_path = |taint: &Taint| Taint { safety: self.state.safety_of_taint(taint), ..taint.clone() };
        // What an instance holds is sent with it.
        let instances = payload.iter().filter_map(|value| self.heap.frame_if(value, FrameKind::Instance));
        let members = instances.flat_map(|frame| self.heap[frame].variables.values());
        let api = api.trim_start_matches("?.").replace('`', "backticks");
        self.recorder.sink_calls.push(RawSinkCall {
            inputs: object.taints.iter().map(on_this_path).collect(),
            payload: taints_of(payload.iter().chain(members)).iter().map(on_this_path).collect(),
            triggers: self.state.triggers().filter(|_| kind != SinkKind::Reply).cloned().collect(),
            ..RawSinkCall::new(kind, api, object.template(), self.span)
        });
    }

    /// The fixed prose in what is returned or thrown, which the model may come to read.
    pub fn record_replies(&mut self, value: &Value) {
        if !self.is_serving {
            return;
        }
        value.visit(4, &mut |part| {
            for text in part.prose() {
                if self.recorder.replies.insert(text.clone()) {
                    self.record(SinkKind::Reply, "", &Value::text(text.clone()));
                }
            }
        });
    }

    /// An SDK hands an error's message to the model too.
    pub fn record_error(&mut self, error: &Value) {
        let is_secret = |taint: &Taint| matches!(taint.source, TaintSource::Environment | TaintSource::Secret);
        let leaks = |text: &&Value| text.taints.iter().any(|taint| taint.is_direct && is_secret(taint));
        let messages = error.items.iter().filter(|item| item.text.is_some()).filter(leaks);
        messages.for_each(|message| self.record_output(SinkKind::Reply, "", message));
    }
}
