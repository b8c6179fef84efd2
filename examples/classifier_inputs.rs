//! Reads texts as JSON lines, and prints what the classifier is given for each. `classifier/train.py` runs it.

use std::io::{BufWriter, Write};

fn main() -> anyhow::Result<()> {
    let mut out = BufWriter::new(std::io::stdout().lock());
    for line in std::io::stdin().lines() {
        writeln!(out, "{}", mcp_behave::harness::inputs_as_json(&line?)?)?;
    }
    Ok(out.flush()?)
}
