//! Metrics' formulas, and their loading from the vendor's files.

use dwell_events::metrics::{Error, Fault, Formula, Input, Metric, Metrics, Run};
use dwell_events::{Pmus, ToolEvent};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::machines::{Machine, events};

const RUN: Run = Run {
    literal: &|event| match event {
        ToolEvent::NumCpus => Some(8.0),
        ToolEvent::SmtOn | ToolEvent::TargetCpu => Some(0.0),
        _ => None,
    },
    thresholds: true,
};

/// Compiles the first of some metrics, which are named `m0`, `m1` and so on.
fn compile<T: ToString>(texts: &[T]) -> Result<Formula, Error> {
    let define = |(index, text): (usize, &T)| Metric {
        name: format!("m{index}"),
        expression: text.to_string(),
        ..Metric::default()
    };
    let defined: Vec<_> = texts.iter().enumerate().map(define).collect();
    let pmus = Pmus::new("/nonexistent");
    Metrics::new(&pmus, &defined).unwrap().formula(&defined[0], &RUN)
}

fn evaluate(formula: &Formula, counts: &[(&str, f64)]) -> Option<f64> {
    let count = |index: usize| counts.iter().find(|(name, _)| *name == formula.events()[index]);
    formula.evaluate(|index| Some(Input { count: count(index)?.1, sources: 4 })).map(|outcome| outcome.value)
}

fn fault<T: ToString>(texts: &[T]) -> Fault {
    match compile(texts) {
        Err(Error::Definition { fault, .. }) => fault,
        other => panic!("{other:?}"),
    }
}

#[test]
fn formulas_mean_what_they_say() {
    let counts = [("a", 6.0), ("zero", 0.0), ("4k-x", 3.0), ("p/e=1,f/k", 5.0), ("duration_time", 2e9)];
    for (text, expected) in [
        ("1 + a * 2 - 3 - 4", Some(6.0)),
        ("a / 2 / 3 + 17 % 5", Some(3.0)),
        ("-a * -.5e1 + 25e-1", Some(32.5)),
        ("1 | 0 & 0", Some(1.0)),
        ("a > 5 & a < 7 ^ 1", Some(0.0)),
        ("min(a, 2) + max(a, 1 if zero else 9)", Some(11.0)),
        ("1 if zero else 2 if zero else 3", Some(3.0)),
        ("d_ratio(a, zero) + d_ratio(a, 4)", Some(1.5)),
        (r"4k\-x * p@e\=1\,f@k", Some(15.0)),
        ("a / source_count(a) * #NUM_CPUS", Some(12.0)),
        ("a / duration_time", Some(3.0)),
        ("has_event(cs) + 2 * has_event(nothing)", Some(1.0)),
        ("unmeasured if zero else a", Some(6.0)),
        ("a / zero", None),
        ("a % zero", None),
        ("0 * unmeasured", None),
        ("max(a, unmeasured)", None),
        ("1 if unmeasured else 1", None),
    ] {
        assert_eq!(evaluate(&compile(&[text]).unwrap(), &counts), expected, "{text}");
    }
}

#[test]
fn a_branch_that_the_machine_rules_out_needs_no_events() {
    assert_eq!(compile(&["a if #smt_on else m1 + b", "b * c"]).unwrap().events(), ["b", "c"]);
}

#[test]
fn faults_are_named() {
    for (text, at) in [("a +", 4), ("(a", 3), ("a b", 3), ("1 if a", 7), ("1 + sqrt(a)", 5), ("min(a)", 6)] {
        assert!(matches!(fault(&[text]), Fault::Syntax { column, .. } if column == at), "{text}");
    }
    assert_eq!(fault(&["#moons"]), Fault::Literal("moons".into()));
    assert_eq!(fault(&["m1", "m2 + 1", "M1"]), Fault::Cycle(["m1", "m2", "m1"].map(String::from).into()));
}

#[test]
fn depth_is_limited_and_length_is_not() {
    for deep in ["(", "-", "1 if 1 else ", "min("] {
        assert_eq!(fault(&[deep.repeat(100_000)]), Fault::TooDeep);
    }
    assert_eq!(fault(&Vec::from_iter((1..5000).map(|next| format!("m{next}")))), Fault::TooDeep);
    assert_eq!(evaluate(&compile(&["a + ".repeat(50_000) + "0"]).unwrap(), &[("a", 1.0)]), Some(50_000.0));
    let doublings = Vec::from_iter((1..=60).map(|next| format!("m{next} + m{next}")));
    assert_eq!(evaluate(&compile(&doublings).unwrap(), &[("m60", 1.0)]), Some(2f64.powi(60)));
}

#[test]
fn every_built_in_metric_needs_only_events_that_parse() {
    let machine = Machine::amd();
    let pmus = machine.pmus();
    let metrics = pmus.metrics().unwrap();
    assert_eq!([0, 1, 2, 3].map(|detail| metrics.defaults(detail).len()), [11, 13, 16, 17]);
    for metric in metrics.all() {
        let formula = metrics.formula(metric, &RUN).unwrap();
        assert!(formula.events().len() >= 2, "{}", metric.name);
        assert!(formula.events().iter().all(|event| events(&pmus, event).len() == 1));
    }
}

#[test]
fn a_vendors_metric_keeps_to_its_own_kind_of_core() {
    let machine = Machine::intel_hybrid();
    let json = r#"[
      {"MetricName": "work", "MetricExpr": "instructions:u", "Unit": "cpu_atom"},
      {"MetricName": "work", "MetricExpr": "instructions / 2", "Unit": "cpu_core"},
      {"MetricName": "share", "MetricExpr": "work / cs", "Unit": "cpu_core", "ScaleUnit": "100%",
       "MetricGroup": "Top;Default", "MetricThreshold": "share > 0.2 & faults > 0"},
      {"MetricName": "elsewhere", "MetricExpr": "1", "Unit": "L3PMC"}
    ]"#;
    machine.write("json/metrics.json", json);
    let pmus = machine.pmus().with_vendor_events(machine.root().join("json"), None);
    let metrics = pmus.metrics().unwrap();
    assert!(matches!(metrics.find("work,elsewhere"), Err(Error::Unknown(name)) if name == "elsewhere"));
    let [atom, _, share] = metrics.find("work,top,share").unwrap().try_into().unwrap();
    assert!(metrics.defaults(0).contains(&share));
    assert_eq!(metrics.formula(atom, &RUN).unwrap().events(), ["cpu_atom/instructions/u"]);

    let formula = metrics.formula(share, &RUN).unwrap();
    assert_eq!(formula.events(), ["cpu_core/instructions/", "cs", "faults"]);
    for (work, is_past) in [(1.0, false), (4.0, true)] {
        let outcome = formula.evaluate(|event| Some(Input::of([work, 4.0, 1.0][event]))).unwrap();
        assert_eq!(
            (outcome.value, formula.unit(), outcome.is_past_threshold),
            (12.5 * work, "%", Some(is_past))
        );
    }
    assert_eq!(metrics.formula(share, &Run { thresholds: false, ..RUN }).unwrap().events().len(), 2);
}

/// Formulas with their values, when `a` is 3.
fn formulas() -> impl Strategy<Value = (String, f64)> {
    let leaf = prop_oneof![(0..9u8).prop_map(|it| (it.to_string(), it.into())), Just(("a".to_owned(), 3.0))];
    leaf.prop_recursive(4, 32, 3, |inner| {
        (0..5, inner.clone(), inner.clone(), inner).prop_map(|(form, (a, x), (b, y), (c, z))| match form {
            0 => (format!("({a} - {b} * {c})"), x - y * z),
            1 => (format!("({a} - {b} + -{c})"), x - y - z),
            2 => (format!("({a} if {b} else {c})"), if y != 0.0 { x } else { z }),
            3 => (format!("({a} < {b} + {c})"), f64::from(x < y + z)),
            _ => (format!("max({a}, min({b}, {c}))"), f64::max(x, f64::min(y, z))),
        })
    })
}

fn config() -> ProptestConfig {
    let cases = std::env::var("DWELL_FUZZ_CASES").map_or(256, |cases| cases.parse().unwrap());
    ProptestConfig {
        cases,
        rng_seed: RngSeed::Fixed(4),
        failure_persistence: None,
        ..ProptestConfig::default()
    }
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn any_formula_has_its_value((text, value) in formulas()) {
        prop_assert_eq!(evaluate(&compile(&[text]).unwrap(), &[("a", 3.0)]), Some(value));
    }

    #[test]
    fn a_mutated_formula_is_refused_or_finite((text, _) in formulas(), at in 0..200usize, junk in r"[-+(),#@\\/%.e0é ]{1,4}") {
        let mut text = text;
        text.insert_str(at % text.len(), &junk);
        match compile(&[&text]) {
            Ok(formula) => prop_assert!(evaluate(&formula, &[("a", 3.0)]).is_none_or(f64::is_finite)),
            Err(error) => prop_assert!(error.to_string().starts_with("metric m0: ")),
        }
    }
}
