//! `incipit-bindgen WASM FOLDER [--remove-name-section]`

use std::error::Error;

use wasm_bindgen_cli_support::Bindgen;

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [wasm, folder, flags @ ..] = &arguments[..] else { return Err("Give a wasm file and a folder.".into()) };
    Bindgen::new()
        .input_path(wasm)
        .no_modules(true)?
        .typescript(false)
        .omit_default_module_path(false)
        .remove_producers_section(true)
        .remove_name_section(flags.iter().any(|flag| flag == "--remove-name-section"))
        .generate(folder)?;
    Ok(())
}
