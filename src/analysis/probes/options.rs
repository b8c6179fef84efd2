//! The programs for which argument injection is dangerous.

/// Each has an option that runs a command, loads code, writes a file or sends one.
const HARMFUL: &str = "git gh hg svn find fd tar zip unzip 7z curl wget aria2c ssh scp sftp rsync rclone nc ncat socat \
    sed awk gawk sort rg ag less man tee cp mv install split patch make cmake xargs env nice timeout watch \
    kubectl helm docker podman terraform ansible ansible-playbook aws gcloud az npm npx yarn pnpm pip uv cargo go mvn \
    gradle gcc cc clang python node deno bun ruby perl php java pytest eslint prettier ffmpeg convert magick pandoc gs \
    pdflatex exiftool yt-dlp youtube-dl nmap tcpdump tshark openssl gpg psql mysql sqlite3 pg_dump mysqldump \
    chromium chrome google-chrome vim";

pub fn has_a_harmful_option(program: &str) -> bool {
    let bare = program.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
    HARMFUL.split_whitespace().any(|known| known == program || known == bare)
}
