//! Copies the shaders without their comments and indentation, which every page would download. Lines keep their numbers.

use std::path::Path;
use std::{env, fs, io};

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=shaders");
    let output = env::var_os("OUT_DIR").ok_or(io::ErrorKind::NotFound)?;
    copy_code(Path::new("shaders"), &Path::new(&output).join("shaders"))
}

fn copy_code(from: &Path, to: &Path) -> io::Result<()> {
    fs::create_dir_all(to)?;
    for entry in fs::read_dir(from)? {
        let name = entry?.file_name();
        let (from, to) = (from.join(&name), to.join(&name));
        if from.is_dir() {
            copy_code(&from, &to)?;
        } else if from.extension().is_some_and(|extension| extension == "wgsl") {
            let source = fs::read_to_string(from)?;
            let code = source.lines().map(|line| line.split_once("//").map_or(line, |(code, _)| code).trim());
            fs::write(to, code.flat_map(|line| [line, "\n"]).collect::<String>())?;
        }
    }
    Ok(())
}
