//! A loopback registry for cargo, npm, pip and Go, each with one package: `answer`, which holds 42.

use std::io::{self, BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::path::Path;

use serde_json::json;
use sha2::{Digest, Sha256};

use crate::support::Project;

pub struct Registry {
    pub files: Project,
    pub url: String,
}

impl Registry {
    /// The listener lasts as long as the tests do, and has nothing to serve once this is dropped.
    pub fn start() -> Self {
        Self::at("127.0.0.1", "127.0.0.1")
    }

    /// It calls itself `host`.
    pub fn at(address: &str, host: &str) -> Self {
        let listener = TcpListener::bind((address, 0)).unwrap();
        let url = format!("http://{host}:{}", listener.local_addr().unwrap().port());
        let registry = Self { files: Project::plain(), url };
        registry.publish_crate();
        registry.publish_npm_package();
        registry.publish_wheel();
        registry.publish_go_module();
        let root = registry.files.path("");
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                // A client that hangs up fails by itself.
                let _ = serve_file(&root, stream);
            }
        });
        registry
    }

    fn publish_crate(&self) {
        let Self { files, url } = self;
        let manifest = "[package]\nname = 'answer'\nversion = '1.0.0'\nedition = '2021'\n";
        files.write("answer-1.0.0/Cargo.toml", manifest);
        files.write("answer-1.0.0/src/lib.rs", "pub const ANSWER: u8 = 42;\n");
        files.sh("tar -czf answer.crate answer-1.0.0");
        let digest = Sha256::digest(files.bytes("answer.crate"));
        let checksum: String = digest.iter().map(|byte| format!("{byte:02x}")).collect();
        files.write_json("cargo/config.json", json!({ "dl": format!("{url}/{{crate}}.crate") }));
        files.write_json(
            "cargo/an/sw/answer",
            json!({ "name": "answer", "vers": "1.0.0", "deps": [], "features": {}, "cksum": checksum }),
        );
    }

    fn publish_npm_package(&self) {
        let Self { files, url } = self;
        let mut package = json!({ "name": "answer", "version": "1.0.0" });
        files.write_json("package/package.json", package.clone());
        files.write("package/index.js", "module.exports = 42;\n");
        files.sh("tar -czf answer.tgz package");
        package["dist"] = json!({ "tarball": format!("{url}/answer.tgz"), "shasum": files.sh("sha1sum answer.tgz")[..40] });
        files.write_json(
            "npm/answer",
            json!({ "name": "answer", "dist-tags": { "latest": "1.0.0" }, "versions": { "1.0.0": package } }),
        );
    }

    /// Publishes an installed npm package that has no dependencies.
    pub fn publish_folder(&self, name: &str, folder: &Path) {
        let Self { files, url } = self;
        files.sh(&format!(
            "tar -c -C '{}' --transform 's/^./package/' . | gzip -1 > {name}.tgz",
            folder.display()
        ));
        let mut package: serde_json::Value =
            serde_json::from_slice(&std::fs::read(folder.join("package.json")).unwrap()).unwrap();
        let version = package["version"].as_str().unwrap().to_owned();
        package["dist"] = json!({ "tarball": format!("{url}/{name}.tgz"), "shasum": files.sh(&format!("sha1sum {name}.tgz"))[..40] });
        files.write_json(&format!("npm/{name}/{version}"), package.clone());
        files.sh(&format!("mkdir npm/{name}/-; ln {name}.tgz npm/{name}/-/{name}-{version}.tgz"));
        files.write_json(&format!("npm/{name}/index"), json!({ "name": name, "dist-tags": { "latest": version }, "versions": { &version: package } }));
    }

    fn publish_go_module(&self) {
        let files = &self.files;
        files.write("example.test/answer@v1.0.0/a.go", "package answer\nconst Answer = 42\n");
        files.write("go/example.test/answer/@v/v1.0.0.mod", "module example.test/answer\n");
        files.write("go/example.test/answer/@v/v1.0.0.info", r#"{ "Version": "v1.0.0" }"#);
        files.sh(r#"python3 -c 'import zipfile; zipfile.ZipFile("go/example.test/answer/@v/v1.0.0.zip", "w").write("example.test/answer@v1.0.0/a.go")'"#);
    }

    fn publish_wheel(&self) {
        let (files, wheel) = (&self.files, "answer-1.0.0-py3-none-any.whl");
        files.write("answer.py", "ANSWER = 42\n");
        for (name, content) in [
            ("METADATA", "Metadata-Version: 2.1\nName: answer\nVersion: 1.0.0\n"),
            ("WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"),
            ("RECORD", ""),
        ] {
            files.write(&format!("answer-1.0.0.dist-info/{name}"), content);
        }
        files.sh(&format!("python3 -m zipfile -c {wheel} answer.py answer-1.0.0.dist-info"));
        files.write("pip/answer", format!("<!DOCTYPE html><a href='/{wheel}'>{wheel}</a>"));
    }
}

fn serve_file(root: &Path, mut stream: TcpStream) -> io::Result<()> {
    let lines = BufReader::new(&stream).lines().map_while(Result::ok);
    let head: String = lines.take_while(|line| !line.is_empty()).collect();
    let target = head.split([' ', '?']).nth(1).unwrap_or_default();
    let path = target.trim_matches('/');
    let file = root.join(path);
    let (status, body) = match std::fs::read(&file).or_else(|_| std::fs::read(file.join("index"))) {
        Ok(body) => ("200 OK", body),
        Err(_) => ("404 Not Found", Vec::new()),
    };
    let kind = if path.starts_with("pip/") { "text/html" } else { "application/octet-stream" };
    let length = body.len();
    write!(stream, "HTTP/1.1 {status}\r\nContent-Type: {kind}\r\n")?;
    write!(stream, "Content-Length: {length}\r\nConnection: close\r\n\r\n")?;
    stream.write_all(&body)
}
