//! The terminal, which is given back as it was on an exit, a panic or a signal.

use std::fs::File;
use std::io::{self, IsTerminal};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::Duration;

use ratatui::crossterm::event::{self, Event, KeyCode, KeyModifiers};
use ratatui::crossterm::{cursor, execute, terminal};
use ratatui::prelude::CrosstermBackend;
use ratatui::{Frame, Terminal};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use signal_hook::consts::{
    SIGABRT, SIGALRM, SIGHUP, SIGINT, SIGPROF, SIGQUIT, SIGSTOP, SIGTERM, SIGTSTP, SIGUSR1, SIGUSR2,
    SIGVTALRM, SIGXCPU,
};
use signal_hook::{flag, low_level};

const ENDINGS: [i32; 11] =
    [SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGABRT, SIGALRM, SIGPROF, SIGUSR1, SIGUSR2, SIGVTALRM, SIGXCPU];

/// What came while waiting.
pub(crate) enum Input {
    Nothing,
    Key(KeyCode),
    End,
}

/// The whole terminal. If a signal came meanwhile, dropping it also ends the program by that signal.
pub struct Screen {
    /// Never dropped, since it would panic if it could not say that the terminal has gone.
    terminal: std::mem::ManuallyDrop<Terminal<CrosstermBackend<io::Stdout>>>,
    keyboard: File,
    signal: Arc<AtomicUsize>,
    wants_stop: Arc<AtomicBool>,
    /// Gives the signals back their usual effects.
    is_closed: Arc<AtomicBool>,
}

fn take() -> io::Result<()> {
    terminal::enable_raw_mode()?;
    execute!(io::stdout(), terminal::EnterAlternateScreen)
}

/// A terminal that has gone needs nothing.
fn give_back() {
    let _ = execute!(io::stdout(), terminal::LeaveAlternateScreen, cursor::Show);
    let _ = terminal::disable_raw_mode();
}

impl Screen {
    /// Whether there is a terminal to take, with a keyboard.
    pub fn is_available() -> bool {
        let is_capable = std::env::var_os("TERM").is_some_and(|term| !term.is_empty() && term != "dumb");
        is_capable && io::stdout().is_terminal() && File::open("/dev/tty").is_ok()
    }

    /// Takes the terminal.
    pub fn open() -> io::Result<Self> {
        let screen = Self {
            terminal: std::mem::ManuallyDrop::new(Terminal::new(CrosstermBackend::new(io::stdout()))?),
            keyboard: File::open("/dev/tty")?,
            signal: Arc::default(),
            wants_stop: Arc::default(),
            is_closed: Arc::default(),
        };
        for signal in ENDINGS {
            flag::register_conditional_default(signal, screen.is_closed.clone())?;
            flag::register_usize(signal, screen.signal.clone(), signal as usize)?;
        }
        flag::register_conditional_default(SIGTSTP, screen.is_closed.clone())?;
        flag::register(SIGTSTP, screen.wants_stop.clone())?;
        // A panic's message would vanish with the alternate screen.
        let (usual, is_closed) = (std::panic::take_hook(), screen.is_closed.clone());
        std::panic::set_hook(Box::new(move |panic| {
            (!is_closed.swap(true, Ordering::Relaxed)).then(give_back);
            usual(panic);
        }));
        take().map(|()| screen)
    }

    pub(crate) fn draw(&mut self, draw: impl FnOnce(&mut Frame)) -> io::Result<()> {
        self.terminal.draw(draw).map(drop)
    }

    /// Waits up to `patience` for a key.
    pub(crate) fn input(&mut self, patience: Duration) -> io::Result<Input> {
        if self.wants_stop.swap(false, Ordering::Relaxed) {
            give_back();
            low_level::raise(SIGSTOP)?;
            take()?;
            let area = self.terminal.get_frame().area();
            self.terminal.resize(area)?;
        }
        // The library would read a terminal that has gone for ever.
        if self.is_over(Duration::ZERO) || (!event::poll(Duration::ZERO)? && self.is_over(patience)) {
            return Ok(Input::End);
        }
        let Some(Event::Key(key)) = event::poll(Duration::ZERO)?.then(event::read).transpose()? else {
            return Ok(Input::Nothing);
        };
        Ok(match key.code {
            code if !key.modifiers.contains(KeyModifiers::CONTROL) => Input::Key(code),
            KeyCode::Char('c') => Input::End,
            KeyCode::Char('h') => Input::Key(KeyCode::Backspace),
            code => {
                self.wants_stop.fetch_or(code == KeyCode::Char('z'), Ordering::Relaxed);
                Input::Nothing
            }
        })
    }

    fn is_over(&self, patience: Duration) -> bool {
        let mut keyboard = [PollFd::new(&self.keyboard, PollFlags::IN)];
        // It fails only when a signal comes.
        let _ = poll(&mut keyboard, Timespec::try_from(patience).ok().as_ref());
        keyboard[0].revents().intersects(PollFlags::HUP | PollFlags::ERR)
            || self.signal.load(Ordering::Relaxed) != 0
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        (!self.is_closed.swap(true, Ordering::Relaxed)).then(give_back);
        if let signal @ 1.. = self.signal.load(Ordering::Relaxed) {
            let _ = low_level::emulate_default_handler(signal as i32);
        }
    }
}
