//! Fetches files by build id from debuginfod servers.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use ureq::Agent;
use ureq::tls::TlsConfig;

use crate::debug_files::ElfAt;
use crate::elf::Elf;
use crate::{Search, build_id, build_id_hex};

const DEFAULT_TIME_LIMIT: Duration = Duration::from_secs(90);
/// A server that is down shouldn't cost the time that a large download may.
const CONNECT_LIMIT: Duration = Duration::from_secs(5);
const MAX_DOWNLOAD: u64 = 8 << 30;

/// The kinds of file that a server has for a build.
#[derive(Clone, Copy)]
pub(crate) enum Artifact {
    Executable,
    DebugInfo,
}

struct Server {
    url: String,
    /// Set by its first failure, so that a dead server costs one wait rather than one for each binary.
    given_up: AtomicBool,
}

pub(crate) struct Debuginfod {
    servers: Vec<Server>,
    time_limit: Duration,
    /// Where downloads are kept for later runs.
    dir: Option<PathBuf>,
    agent: OnceLock<Agent>,
}

impl Debuginfod {
    pub fn new(search: &Search) -> Self {
        let server =
            |url: &String| Server { url: url.trim_end_matches('/').to_owned(), given_up: false.into() };
        Self {
            servers: search.debuginfod_urls.iter().map(server).collect(),
            time_limit: search.debuginfod_time_limit.unwrap_or(DEFAULT_TIME_LIMIT),
            dir: search.buildid_dir.as_ref().map(|dir| dir.join(".debuginfod")),
            agent: OnceLock::new(),
        }
    }

    /// The servers that failed to answer.
    pub fn given_up(&self) -> impl Iterator<Item = &str> {
        self.servers
            .iter()
            .filter(|server| server.given_up.load(Ordering::Relaxed))
            .map(|server| &*server.url)
    }

    /// A file that has the build id `id`, from an earlier download or from the first server that has it.
    pub fn fetch(&self, id: &[u8], artifact: Artifact) -> Option<ElfAt> {
        if self.servers.is_empty() {
            return None;
        }
        let kind = match artifact {
            Artifact::Executable => "executable",
            Artifact::DebugInfo => "debuginfo",
        };
        let kept = self.dir.as_ref().map(|dir| dir.join(format!("{}.{kind}", build_id_hex(id))));
        let earlier = kept.clone().and_then(|path| ElfAt::open(path).ok()).filter(|file| file.has_id(id));
        earlier.or_else(|| {
            let mut requests =
                self.servers.iter().flat_map(|server| build_id::spellings(id).map(move |id| (server, id)));
            requests.find_map(|(server, id)| {
                let url = format!("{}/buildid/{}/{kind}", server.url, build_id_hex(id));
                self.download(server, &url, id, kept.as_deref())
            })
        })
    }

    fn download(&self, server: &Server, url: &str, id: &[u8], kept: Option<&Path>) -> Option<ElfAt> {
        if server.given_up.load(Ordering::Relaxed) {
            return None;
        }
        let in_cache =
            |dir: &PathBuf| fs::create_dir_all(dir).and_then(|()| tempfile::NamedTempFile::new_in(dir)).ok();
        let mut file =
            self.dir.as_ref().and_then(in_cache).or_else(|| tempfile::NamedTempFile::new().ok())?;
        match self.copy(url, file.as_file_mut()) {
            Ok(()) => {}
            Err(ureq::Error::StatusCode(400..500)) => return None,
            Err(_) => {
                server.given_up.store(true, Ordering::Relaxed);
                return None;
            }
        }
        let elf = Elf::from_file(file.as_file()).ok()?;
        build_id::check(Some(id), elf.build_id.as_deref()).ok()?;
        // If it can't be kept, the mapping outlives the temporary file.
        let path = kept.filter(|path| file.persist(path).is_ok()).map_or_else(|| url.into(), Path::to_owned);
        Some(ElfAt { elf, path })
    }

    fn copy(&self, url: &str, file: &mut File) -> Result<(), ureq::Error> {
        let agent = self.agent.get_or_init(|| {
            #[allow(
                deprecated,
                reason = "the alternative is a large C build, for secrecy that debug files don't need"
            )]
            let ciphers = Arc::new(rustls::crypto::ring::default_provider());
            let config = Agent::config_builder()
                .tls_config(TlsConfig::builder().unversioned_rustls_crypto_provider(ciphers).build())
                .user_agent(concat!("dwell/", env!("CARGO_PKG_VERSION")))
                .timeout_connect(Some(CONNECT_LIMIT))
                .timeout_global(Some(self.time_limit));
            config.build().into()
        });
        let mut request = agent.get(url);
        // A proxy's loopback interface is not this machine's.
        if request.uri_ref().and_then(|uri| uri.host()).is_some_and(is_loopback) {
            request = request.config().proxy(None).build();
        }
        io::copy(&mut request.call()?.into_body().into_with_config().limit(MAX_DOWNLOAD).reader(), file)?;
        Ok(())
    }
}

fn is_loopback(host: &str) -> bool {
    host == "localhost"
        || host.trim_matches(['[', ']']).parse().is_ok_and(|ip: std::net::IpAddr| ip.is_loopback())
}
