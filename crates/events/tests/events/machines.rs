//! Made-up sysfs trees.

use std::fs;
use std::path::Path;

use dwell_events::{Event, Pmus};
use dwell_tracepoint::Tracefs;
use tempfile::TempDir;

pub struct Machine(TempDir);

impl Machine {
    /// The PMUs that every kernel has, three tracepoints, and no hardware.
    pub fn bare() -> Self {
        let machine = Self(tempfile::tempdir().unwrap());
        for (pmu, kind) in [("software", "1"), ("tracepoint", "2"), ("breakpoint", "5")] {
            machine.pmu(pmu, &[("type", kind)]);
        }
        for file in ["online", "possible", "present"] {
            machine.write(&format!("devices/system/cpu/{file}"), "0-1");
        }
        for (name, id) in [("sched/sched_switch", "300"), ("sched/sched_wakeup", "301"), ("irq/hup", "302")] {
            machine.write(&format!("tracing/events/{name}/id"), id);
        }
        machine
    }

    pub fn amd() -> Self {
        let machine = Self::bare();
        machine.core("cpu", &[("type", "4"), ("format/event", "config:0-7,32-35")]);
        machine.pmu("ibs_op", &[("type", "11"), ("format/cnt_ctl", "config:19")]);
        let l3 = [
            ("type", "12"),
            ("cpumask", "0"),
            ("format/event", "config:0-7"),
            ("format/slice", "config1:4-6"),
        ];
        machine.pmu("amd_l3", &l3);
        machine.pmu("amd_l3", &[("events/lookups", "event=0x4,slice=?")]);
        machine
    }

    pub fn intel_hybrid() -> Self {
        let machine = Self::bare();
        machine.core("cpu_core", &[("type", "4"), ("cpus", "0"), ("format/ldlat", "config1:0-15")]);
        machine.pmu("cpu_core", &[("events/mem-loads", "event=0xcd,umask=0x1,ldlat=3")]);
        machine.pmu(
            "cpu_core",
            &[("events/slots", "event=0,umask=0x4"), ("events/topdown-retiring", "event=0,umask=0x80")],
        );
        machine.core("cpu_atom", &[("type", "10"), ("cpus", "1")]);
        for (pmu, kind) in [("uncore_imc_0", "20"), ("uncore_imc_1", "21")] {
            machine.pmu(pmu, &[("type", kind), ("cpumask", "0"), ("format/event", "config:0-7")]);
            machine.pmu(
                pmu,
                &[("events/cas", "event=4"), ("events/cas.unit", "MiB"), ("events/cas.scale", "6.25e-5")],
            );
        }
        for (file, text) in [("name", "coretemp"), ("temp1_input", "41000"), ("temp1_label", "Package id 0")]
        {
            machine.write(&format!("class/hwmon/hwmon3/{file}"), text);
        }
        machine
    }

    fn core(&self, name: &str, files: &[(&str, &str)]) {
        self.pmu(name, &[("format/event", "config:0-7"), ("format/umask", "config:8-15")]);
        self.pmu(name, &[("format/inv", "config:23"), ("format/cmask", "config:24-31")]);
        self.pmu(name, &[("events/instructions", "event=0xc0")]);
        self.pmu(name, files);
    }

    pub fn pmu(&self, name: &str, files: &[(&str, &str)]) {
        for (file, text) in files {
            self.write(&format!("bus/event_source/devices/{name}/{file}"), text);
        }
    }

    pub fn write(&self, file: &str, text: &str) {
        let path = self.root().join(file);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, format!("{text}\n")).unwrap();
    }

    pub fn root(&self) -> &Path {
        self.0.path()
    }

    pub fn pmus(&self) -> Pmus {
        Pmus::new(self.root()).with_tracefs(Tracefs::at(self.root().join("tracing")))
    }
}

#[track_caller]
pub fn events(pmus: &Pmus, text: &str) -> Vec<Event> {
    pmus.parse(text)
        .unwrap_or_else(|error| panic!("{error}"))
        .into_iter()
        .flat_map(|group| group.events)
        .collect()
}

#[track_caller]
pub fn event(pmus: &Pmus, text: &str) -> Event {
    let [event] = events(pmus, text).try_into().unwrap();
    event
}
