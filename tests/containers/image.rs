//! Images made from this machine's files, since there is no registry.

use std::{
    fs,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
    process::Command,
};

use serde_json::json;

use crate::run;

/// An archive, as `docker save` writes it, of an image with busybox and a program that is its entry point.
/// Without a program, its containers sleep.
pub fn archive(folder: &Path, name: &str, program: Option<&Path>) -> PathBuf {
    let folder = folder.join(name.replace(['/', ':'], "-"));
    let (root, bin) = (folder.join("root"), folder.join("root/bin"));
    fs::create_dir_all(&bin).unwrap();
    fs::copy("/bin/busybox", bin.join("busybox")).unwrap();
    let tools = run(Command::new("/bin/busybox").arg("--list"));
    for tool in tools.lines().filter(|tool| *tool != "busybox") {
        symlink("busybox", bin.join(tool)).unwrap();
    }
    let start = match program {
        Some(program) => {
            let libraries = run(Command::new("ldd").arg(program));
            let libraries = libraries
                .split_whitespace()
                .filter(|word| word.starts_with('/'));
            run(Command::new("cp")
                .args(["--parents", "--dereference"])
                .args(libraries)
                .arg(&root));
            let file = program.file_name().unwrap();
            run(Command::new("strip")
                .arg(program)
                .arg("-o")
                .arg(bin.join(file)));
            json!({"Env": ["PATH=/bin"], "Entrypoint": [file.to_str()]})
        }
        None => {
            json!({"Env": ["PATH=/bin"], "Cmd": ["sh", "-c", "trap exit TERM; sleep 86400 & wait"]})
        }
    };

    let tool = |words: &str| {
        let mut words = words.split(' ');
        run(Command::new(words.next().unwrap())
            .args(words)
            .current_dir(&folder))
    };
    tool("tar --create --file layer.tar --directory root .");
    let layer = format!("sha256:{}", &tool("sha256sum layer.tar")[..64]);
    let config = json!({"os": "linux", "architecture": tool("dpkg --print-architecture").trim(), "config": start,
        "rootfs": {"type": "layers", "diff_ids": [layer]}});
    let manifest = json!([{"RepoTags": [name], "Config": "config.json", "Layers": ["layer.tar"]}]);
    fs::write(folder.join("config.json"), config.to_string()).unwrap();
    fs::write(folder.join("manifest.json"), manifest.to_string()).unwrap();
    tool("tar --create --file image.tar manifest.json config.json layer.tar");
    folder.join("image.tar")
}
