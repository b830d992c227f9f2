//! Compares the public items of `common` with the list of those that are released. `.ci/run` gives it rustdoc's JSON.

use std::collections::BTreeSet;
use std::process::ExitCode;

const LIST: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../common/released.txt");

fn main() -> Result<ExitCode, Box<dyn std::error::Error>> {
    let json = std::env::args().nth(1).ok_or("give the path of rustdoc's JSON")?;
    let items = public_api::Builder::from_rustdoc_json(json)
        .omit_blanket_impls(true)
        .omit_auto_trait_impls(true)
        .build()?;
    let today: BTreeSet<_> = items
        .items()
        .map(|item| item.to_string().replace("kubectl_eks_common::", ""))
        .collect();
    let released: BTreeSet<_> = std::fs::read_to_string(LIST)?.lines().map(str::to_owned).collect();
    for item in released.difference(&today) {
        println!("lost or changed: {item}");
    }
    for item in today.difference(&released) {
        println!("new, and not behind the feature unstable: {item}");
    }
    Ok(ExitCode::from(u8::from(today != released)))
}
