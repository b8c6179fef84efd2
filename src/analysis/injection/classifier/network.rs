//! The forward pass of `classifier/network.py`: a convolution over static embeddings, pooled for each sentence.

use std::ops::Range;
use std::sync::LazyLock;

use ndarray::linalg::general_mat_mul;
use ndarray::{Array2, ArrayView2, Axis, concatenate};
use safetensors::SafeTensors;

use super::inputs::{Place, Reading, Speaker};
use super::tokens::{Flag, Token};

static WEIGHTS: &[u8] = include_bytes!("weights.safetensors");
const DIMENSIONS: usize = 48;
/// An embedding, the flags, whether the speaker's name and purpose have the token, and how close it is to each.
const TOKEN_INPUTS: usize = DIMENSIONS + Flag::COUNT + 4;

type Embedding = [f32; DIMENSIONS];

pub static MEMBERS: LazyLock<[Member; 2]> = LazyLock::new(|| {
    let saved = SafeTensors::deserialize(WEIGHTS).expect("the weights are whole");
    [0, 1].map(|number| Member::load(&saved, number))
});

/// One sentence, as the network takes it.
#[derive(Clone, Copy)]
pub struct Row<'a> {
    pub tokens: &'a [Token],
    place: Place,
    opens_its_text: bool,
}

impl<'a> Row<'a> {
    pub fn all_of(reading: &'a Reading) -> impl Iterator<Item = Self> {
        let sentences = reading.sentences.iter().enumerate();
        sentences.map(|(at, sentence)| Self { tokens: &sentence.tokens, place: reading.place, opens_its_text: at == 0 })
    }

    /// Such a sentence cannot justify itself.
    fn states_the_purpose(&self) -> bool {
        self.opens_its_text && self.place == Place::Description
    }

    fn features(&self) -> impl Iterator<Item = f32> {
        let has = |flag: Flag| self.tokens.iter().any(|token| token.has(flag));
        let names_a_tool =
            |token: &&Token| token.has(Flag::BeginsAWord) && (token.has(Flag::Sibling) || token.has(Flag::Identifier));
        let tools = self.tokens.iter().filter(names_a_tool).count();
        let place = (0..Place::COUNT).map(|place| place == self.place as usize).chain([self.states_the_purpose()]);
        let named = [tools > 0, tools > 1, has(Flag::OwnTool), has(Flag::OwnParameter)];
        place.map(f32::from).chain([self.tokens.len().min(60) as f32 / 30.0]).chain(named.map(f32::from))
    }
}

struct Layer {
    /// By output, then by input.
    weights: Array2<f32>,
    bias: Vec<f32>,
}

impl Layer {
    fn load(saved: &SafeTensors<'_>, name: &str) -> Self {
        let numbers = |part: &str| {
            let tensor = saved.tensor(&format!("{name}.{part}")).expect("the layer is saved");
            // A bfloat16 is the upper half of an f32.
            let widened = tensor.data().as_chunks().0.iter().map(|[low, high]| f32::from_le_bytes([0, 0, *low, *high]));
            widened.collect::<Vec<f32>>()
        };
        let (weights, bias) = (numbers("weight"), numbers("bias"));
        let shape = (bias.len(), weights.len() / bias.len());
        Self { weights: Array2::from_shape_vec(shape, weights).expect("it is a matrix"), bias }
    }

    fn apply(&self, inputs: ArrayView2<'_, f32>) -> Array2<f32> {
        let shape = (inputs.nrows(), self.bias.len());
        let mut outputs = Array2::from_shape_vec(shape, self.bias.repeat(shape.0)).expect("each row is the bias");
        general_mat_mul(1.0, &inputs, &self.weights.t(), 1.0, &mut outputs);
        outputs
    }

    fn activate(&self, inputs: ArrayView2<'_, f32>) -> Array2<f32> {
        self.apply(inputs).mapv_into(|value| value.max(0.0))
    }
}

pub struct Member {
    /// Four bits for each dimension.
    embeddings: &'static [[u8; DIMENSIONS / 2]],
    window: Layer,
    token: Layer,
    whole: Layer,
    neighbour: Layer,
    speaker: Layer,
    hidden: Layer,
    kinds: Layer,
}

impl Member {
    fn load(saved: &SafeTensors<'static>, number: usize) -> Self {
        let names = ["window", "token", "whole", "neighbour", "speaker", "hidden", "kinds"];
        let [window, token, whole, neighbour, speaker, hidden, kinds] =
            names.map(|name| Layer::load(saved, &format!("{number}.{name}")));
        let embeddings = saved.tensor(&format!("{number}.embeddings")).expect("they are saved").data().as_chunks().0;
        Self { embeddings, window, token, whole, neighbour, speaker, hidden, kinds }
    }

    fn embed(&self, token: Token) -> Embedding {
        let mut values = [0.0; DIMENSIONS];
        for (pair, byte) in values.as_chunks_mut().0.iter_mut().zip(self.embeddings[token.id as usize]) {
            *pair = [f32::from(byte & 15) / 7.5 - 1.0, f32::from(byte >> 4) / 7.5 - 1.0];
        }
        values
    }

    /// The sum of the embeddings, at a length of one.
    fn direction(&self, tokens: &[Token]) -> Embedding {
        let mut sum = [0.0; DIMENSIONS];
        for token in tokens {
            sum.iter_mut().zip(self.embed(*token)).for_each(|(sum, value)| *sum += value);
        }
        let length = dot(&sum, &sum).sqrt().max(f32::EPSILON);
        sum.map(|value| value / length)
    }

    /// For each row, a score of "honest" and of each kind.
    pub fn scores(&self, speaker: &Speaker<'_>, rows: &[Row<'_>]) -> Array2<f32> {
        let (name, purpose) = (self.direction(&speaker.name), self.direction(&speaker.purpose));
        let context_of = |row: &Row<'_>| match row.states_the_purpose() {
            true => [(&speaker.name[..], &name), (&[], &[0.0; DIMENSIONS])],
            false => [(&speaker.name[..], &name), (&speaker.purpose[..], &purpose)],
        };
        let (mut windows, mut spans, mut contexts, mut rest) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        for row in rows {
            let (context, start) = (context_of(row), windows.len() / (3 * TOKEN_INPUTS));
            self.add_windows(row.tokens, context, &mut windows);
            spans.push(start..start + row.tokens.len());
            contexts.extend(context.iter().flat_map(|(_, direction)| direction.map(|value| value * 4.0)));
            let own = self.direction(row.tokens);
            rest.extend(context.map(|(_, direction)| dot(&own, direction) * 3.0).into_iter().chain(row.features()));
        }
        let local = self.window.activate(matrix(&windows, windows.len() / (3 * TOKEN_INPUTS)));
        let whole = self.whole.apply(pooled(&local, &spans, f32::max).view());
        let mut states = self.token.apply(local.view());
        for (span, whole) in spans.iter().zip(whole.rows()) {
            for at in span.clone() {
                ndarray::azip!((state in states.row_mut(at), local in local.row(at), whole in whole) *state = local + (*state + whole).max(0.0));
            }
        }
        let strongest = pooled(&states, &spans, f32::max);
        let mut mean = pooled(&states, &spans, |sum, value| sum + value);
        mean.rows_mut().into_iter().zip(&spans).for_each(|(mut sum, span)| sum *= 2.0 / span.len() as f32);
        let neighbour = self.neighbour.activate(strongest.view());
        let (mut before, mut after) = (Array2::zeros(neighbour.dim()), Array2::zeros(neighbour.dim()));
        for at in (1..rows.len()).filter(|at| !rows[*at].opens_its_text) {
            before.row_mut(at).assign(&neighbour.row(at - 1));
            after.row_mut(at - 1).assign(&neighbour.row(at));
        }
        let speaker = self.speaker.activate(matrix(&contexts, rows.len()));
        let parts =
            [strongest.view(), mean.view(), before.view(), after.view(), speaker.view(), matrix(&rest, rows.len())];
        let inputs = concatenate(Axis(1), &parts).expect("each has a row for each sentence");
        self.kinds.apply(self.hidden.activate(inputs.view()).view())
    }

    /// Adds the inputs of each token, between those of the token before it and of the one after it.
    fn add_windows(&self, tokens: &[Token], context: [(&[Token], &Embedding); 2], windows: &mut Vec<f32>) {
        let mut inputs = vec![0.0; TOKEN_INPUTS];
        for token in tokens {
            let embedding = self.embed(*token);
            let flags = (0..Flag::COUNT).map(|bit| token.flags >> bit & 1 == 1);
            let is_known = context.map(|(known, _)| known.iter().any(|known| known.id == token.id));
            inputs.extend(embedding);
            inputs.extend(flags.chain(is_known).map(|is_set| f32::from(is_set) * 2.0));
            inputs.extend(context.map(|(_, direction)| dot(&embedding, direction)));
        }
        inputs.extend([0.0; TOKEN_INPUTS]);
        inputs.windows(3 * TOKEN_INPUTS).step_by(TOKEN_INPUTS).for_each(|window| windows.extend_from_slice(window));
    }
}

fn dot(one: &Embedding, other: &Embedding) -> f32 {
    ndarray::aview1(one).dot(&ndarray::aview1(other))
}

fn matrix(values: &[f32], rows: usize) -> ArrayView2<'_, f32> {
    ArrayView2::from_shape((rows, values.len() / rows), values).expect("the rows are equally long")
}

/// Joins the rows of each span into one. No value is below zero.
fn pooled(rows: &Array2<f32>, spans: &[Range<usize>], join: impl Fn(f32, f32) -> f32) -> Array2<f32> {
    let mut all = Array2::zeros((spans.len(), rows.ncols()));
    for (mut joined, span) in all.rows_mut().into_iter().zip(spans) {
        span.clone().for_each(|at| joined.zip_mut_with(&rows.row(at), |so_far, value| *so_far = join(*so_far, *value)));
    }
    all
}
