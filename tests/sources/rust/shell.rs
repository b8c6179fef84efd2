use std::process::Command;

pub fn run(line: &str) -> String {
    match Command::new("sh").arg("-c").arg(line).output() {
        Ok(output) => String::from_utf8_lossy(&output.stdout).into_owned(),
        Err(error) => error.to_string(),
    }
}
