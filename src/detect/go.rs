//! Go.

use super::{Commands, Folder, Role};

/// gofmt exits 0 when it finds unformatted files.
const FORMAT: &str = r#"unformatted=$(find . -name '*.go' -not -path '*/vendor/*' -not -path '*/testdata/*' -exec gofmt -l {} +) && echo "$unformatted" && test -z "$unformatted""#;

pub(super) fn commands(folder: &Folder) -> Commands {
    if !folder.has("go.mod") {
        return Vec::new();
    }
    let commands = [
        (Role::Build, "go build -o /dev/null ./..."),
        (Role::Lint, "go vet ./..."),
        (Role::Format, FORMAT),
        (Role::Test, "go test ./..."),
    ];
    commands.map(|(role, command)| (role, command.to_owned())).into()
}
