//! A program on a pseudo-terminal, and the screen that its output makes.

use std::fs::File;
use std::io::{Read, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use rustix::fs::{Mode, OFlags};
use rustix::process::{Pid, Signal};
use rustix::pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt};
use rustix::termios::{LocalModes, Winsize, tcgetattr, tcsetwinsize};

use super::{PATIENCE, wait_until};

pub const ESC: &str = "\x1b";
pub const CTRL_C: &str = "\x03";
pub const CTRL_D: &str = "\x04";
pub const UP: &str = "\x1b[A";
const WHERE_IS_THE_CURSOR: &[u8] = b"\x1b[6n";
const ROWS: u16 = 20;

pub struct Terminal {
    child: Child,
    keyboard: File,
    screen: Arc<Mutex<vt100::Parser>>,
}

impl Terminal {
    pub fn start(command: &mut Command, columns: u16) -> Self {
        Self::of_size(command, columns, ROWS)
    }

    pub fn of_size(command: &mut Command, columns: u16, rows: u16) -> Self {
        let keyboard = openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY).unwrap();
        rustix::io::fcntl_setfd(&keyboard, rustix::io::FdFlags::CLOEXEC).unwrap();
        grantpt(&keyboard).and_then(|()| unlockpt(&keyboard)).unwrap();
        let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
        let device =
            rustix::fs::open(ptsname(&keyboard, []).unwrap(), flags, Mode::empty()).unwrap();
        tcsetwinsize(
            &device,
            Winsize { ws_row: rows, ws_col: columns, ws_xpixel: 0, ws_ypixel: 0 },
        )
        .unwrap();
        let copy = || device.try_clone().unwrap();
        command.stdin(copy()).stdout(copy()).stderr(copy());
        command.env("TERM", "xterm-256color").env("LANG", "C.UTF-8");
        let take_control = || {
            rustix::process::setsid()?;
            Ok(rustix::process::ioctl_tiocsctty(rustix::stdio::stdin())?)
        };
        // SAFETY: it makes two system calls, and allocates nothing.
        let child = unsafe { command.pre_exec(take_control) }.spawn().unwrap();

        let keyboard = File::from(keyboard);
        let [rows, columns] = [rows, columns].map(|size| size.try_into().unwrap());
        let screen = Arc::new(Mutex::new(vt100::Parser::new(rows, columns, 10_000)));
        let (output, drawn) = (keyboard.try_clone().unwrap(), Arc::clone(&screen));
        std::thread::spawn(move || draw(output, &drawn));
        Self { child, keyboard, screen }
    }

    pub fn press(&self, keys: &str) {
        (&self.keyboard).write_all(keys.as_bytes()).unwrap();
    }

    /// Types a line, once the editor reads, and enters it.
    pub fn enter(&self, line: &str) {
        wait_until("the editor reads", || self.screen.lock().unwrap().screen().bracketed_paste());
        self.press(&format!("{line}\r"));
    }

    pub fn paste(&self, text: &str) {
        wait_until("pastes are marked", || self.screen.lock().unwrap().screen().bracketed_paste());
        self.press(&format!("\x1b[200~{}\x1b[201~", text.replace('\n', "\r")));
    }

    /// Every row, those that have scrolled away too.
    pub fn text(&self) -> String {
        let mut parser = self.screen.lock().unwrap();
        let screen = parser.screen_mut();
        let columns = screen.size().1.get();
        screen.set_scrollback(usize::MAX);
        let mut rows = Vec::new();
        for back in (1..=screen.scrollback()).rev() {
            screen.set_scrollback(back);
            rows.extend(screen.rows(0, columns).next());
        }
        screen.set_scrollback(0);
        rows.extend(screen.rows(0, columns));
        rows.iter().map(|row| row.trim_end()).collect::<Vec<_>>().join("\n").trim_end().to_owned()
    }

    /// Waits for `words`, wherever their lines break.
    #[track_caller]
    pub fn shows(&self, words: &str) {
        self.wait_for(words, |text| {
            text.split_whitespace().collect::<Vec<_>>().join(" ").contains(words)
        });
    }

    /// Waits for `words`, and for the end of the turn.
    #[track_caller]
    pub fn rests_after(&self, words: &str) {
        self.shows(words);
        self.wait_for("an idle prompt", |text| text.ends_with('›') && !text.contains("esc stops"));
    }

    #[track_caller]
    fn wait_for(&self, what: &str, holds: impl Fn(&str) -> bool) {
        let began = Instant::now();
        while !holds(&self.text()) {
            assert!(began.elapsed() < PATIENCE / 5, "expected {what:?} in:\n{}", self.text());
            std::thread::sleep(Duration::from_millis(10));
        }
    }

    pub fn signal(&self, signal: Signal) {
        rustix::process::kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    /// Also checks that the terminal is left as it was found.
    #[track_caller]
    pub fn exits(&mut self, code: i32) {
        wait_until("the program has ended", || self.child.try_wait().unwrap().is_some());
        assert_eq!(self.child.wait().unwrap().code(), Some(code), "{}", self.text());
        let modes = tcgetattr(&self.keyboard).unwrap().local_modes;
        assert!(modes.contains(LocalModes::ECHO | LocalModes::ICANON));
    }

    #[track_caller]
    pub fn leave(&mut self) {
        self.enter("/exit");
        self.exits(0);
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

fn draw(mut device: File, screen: &Mutex<vt100::Parser>) {
    let mut buffer = [0; 4096];
    let mut latest = Vec::new();
    while let Ok(count @ 1..) = device.read(&mut buffer) {
        let mut parser = screen.lock().unwrap();
        for byte in &buffer[..count] {
            parser.process(&[*byte]);
            latest.push(*byte);
            latest.drain(..latest.len().saturating_sub(WHERE_IS_THE_CURSOR.len()));
            if latest == WHERE_IS_THE_CURSOR {
                let (row, column) = parser.screen().cursor_position();
                let _ = device.write_all(format!("\x1b[{};{}R", row + 1, column + 1).as_bytes());
            }
        }
    }
}
