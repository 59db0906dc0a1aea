//! Images made from this machine's files, since there is no registry.

use std::{
    fs,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
    process::Command,
};

use serde_json::json;

use crate::node::run;

/// The project's own image, made as a user makes it.
pub fn of_the_program(folder: &Path, name: &str) -> PathBuf {
    let (program, archive) = (folder.join("stripped"), folder.join("kubefedctl.tar"));
    run(Command::new("strip")
        .arg(env!("CARGO_BIN_EXE_kubefedctl"))
        .arg("-o")
        .arg(&program));
    run(
        Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/.ci/image"))
            .arg(program)
            .arg(name)
            .arg(&archive),
    );
    archive
}

/// Debian's PostgreSQL, whose programs run as user 70.
pub fn add_postgresql(root: &Path) {
    let script = r#"
        cd "$0"
        version=$(ls /usr/lib/postgresql | tail -1)
        home=/usr/lib/postgresql/$version
        programs="$home/bin/initdb $home/bin/postgres $home/bin/psql"
        cp --parents --recursive --dereference $programs $home/lib/plpgsql.so $home/lib/dict_snowball.so \
            $home/lib/amcheck.so /usr/share/postgresql/$version /usr/share/zoneinfo/UTC /usr/share/zoneinfo/GMT \
            $(ldd $programs | grep -o '/[^ ]*\.so[^ :]*' | sort -u) .
        ln -s $programs bin
        mkdir -p etc
        echo postgres:x:70:70::/:/bin/sh >etc/passwd"#;
    run(Command::new("sh").args(["-ec", script]).arg(root));
}

/// An archive, as `docker save` writes it, of an image with busybox and whatever is added. Its containers sleep.
pub fn archive(folder: &Path, name: &str, add: impl FnOnce(&Path)) -> PathBuf {
    archive_of_user(folder, name, "", add)
}

/// Likewise, of an image that names the user to run as.
pub fn archive_of_user(folder: &Path, name: &str, user: &str, add: impl FnOnce(&Path)) -> PathBuf {
    let folder = folder.join(name.replace(['/', ':'], "-"));
    let (root, bin) = (folder.join("root"), folder.join("root/bin"));
    fs::create_dir_all(&bin).unwrap();
    fs::copy("/bin/busybox", bin.join("busybox")).unwrap();
    let tools = run(Command::new("/bin/busybox").arg("--list"));
    for tool in tools.lines().filter(|tool| *tool != "busybox") {
        symlink("busybox", bin.join(tool)).unwrap();
    }
    add(&root);
    let start = json!({"User": user, "Env": ["PATH=/bin"], "Cmd": ["sh", "-c", "trap exit TERM; sleep 86400 & wait"]});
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
