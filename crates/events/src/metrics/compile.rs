//! Turns a metric, and those that it refers to, into steps over events.

use std::collections::HashMap;

use super::formula::{Formula, Operand, Operator, Step};
use super::syntax::{self, Expression};
use super::{Error, Fault, Metric, Metrics, Run};
use crate::vendor::split_scale;
use crate::{Class, Source, ToolEvent};

/// Of operators within operators, through all references.
const MAX_DEPTH: usize = 256;

pub(super) fn formula(metrics: &Metrics<'_>, metric: &Metric, run: &Run<'_>) -> Result<Formula, Error> {
    let (events, steps, done) = Default::default();
    let mut compiler =
        Compiler { metrics, run, top: metric, events, steps, done, path: Vec::new(), depth: 0 };
    let (scale, unit) = match metric.scale_unit.as_str() {
        "" => (1.0, ""),
        both => split_scale(both).ok_or_else(|| compiler.blame(Fault::Scale(both.into())))?,
    };
    let value = compiler.metric(metric)?;
    let threshold = match run.thresholds && !metric.threshold.is_empty() {
        true => compiler.text(&metric.threshold)?,
        false => Operand::Known(None),
    };
    Ok(Formula { events: compiler.events, steps: compiler.steps, value, threshold, scale, unit: unit.into() })
}

struct Compiler<'a> {
    metrics: &'a Metrics<'a>,
    run: &'a Run<'a>,
    top: &'a Metric,
    events: Vec<String>,
    steps: Vec<Step>,
    done: HashMap<&'a str, Operand>,
    /// The metrics that are being compiled, outermost first.
    path: Vec<&'a str>,
    depth: usize,
}

impl<'a> Compiler<'a> {
    fn metric(&mut self, metric: &'a Metric) -> Result<Operand, Error> {
        let name = metric.name.as_str();
        if let Some(&value) = self.done.get(name) {
            return Ok(value);
        }
        let earlier = self.path.iter().position(|&other| other == name);
        self.path.push(name);
        if let Some(start) = earlier {
            return Err(self.blame(Fault::Cycle(self.path[start..].iter().map(|&it| it.into()).collect())));
        }
        let value = self.text(&metric.expression)?;
        self.path.pop();
        self.done.insert(name, value);
        Ok(value)
    }

    fn text(&mut self, text: &str) -> Result<Operand, Error> {
        self.expression(&syntax::parse(text).map_err(|fault| self.blame(fault))?)
    }

    fn expression(&mut self, expression: &Expression) -> Result<Operand, Error> {
        if self.depth == MAX_DEPTH {
            return Err(self.blame(Fault::TooDeep));
        }
        self.depth += 1;
        let truth = |holds: bool| Operand::Known(Some(holds.into()));
        let value = match expression {
            Expression::Number(number) => Operand::Known(Some(*number)),
            Expression::Name(name) => self.name(name)?,
            Expression::Literal(name) => self.literal(name)?,
            Expression::HasEvent(name) => truth(self.metrics.pmus.parse(name).is_ok()),
            Expression::IsCpu(id) => truth(self.metrics.pmus.is_cpu(id)),
            Expression::SourceCount(name) => self.read(name, Step::Sources),
            Expression::Chain(first, rest) => self.chain(first, rest)?,
            Expression::Choice(parts) => self.choice(parts)?,
        };
        self.depth -= 1;
        Ok(value)
    }

    fn chain(&mut self, first: &Expression, rest: &[(Operator, Expression)]) -> Result<Operand, Error> {
        let mut left = self.expression(first)?;
        for (operator, right) in rest {
            let right = self.expression(right)?;
            left = self.apply(*operator, left, right);
        }
        Ok(left)
    }

    fn choice(&mut self, [condition, then, otherwise]: &[Expression; 3]) -> Result<Operand, Error> {
        match self.expression(condition)? {
            Operand::Known(Some(holds)) => self.expression(if holds != 0.0 { then } else { otherwise }),
            condition => {
                let step = Step::Choose([condition, self.expression(then)?, self.expression(otherwise)?]);
                Ok(self.push(step))
            }
        }
    }

    fn name(&mut self, name: &str) -> Result<Operand, Error> {
        if let Some(metric) = self.metrics.referred_to(name, self.top.pmu.as_deref()) {
            return self.metric(metric);
        }
        let count = self.read(name, Step::Count);
        // Formulas take the tool's times in seconds.
        Ok(match self.is_tool_time(name) {
            true => self.apply(Operator::Divide, count, Operand::Known(Some(1e9))),
            false => count,
        })
    }

    fn is_tool_time(&self, name: &str) -> bool {
        let is_time = |source: &Source| matches!(source, Source::Tool(event) if event.is_time());
        name.contains("_time")
            && self
                .metrics
                .pmus
                .parse(name)
                .is_ok_and(|all| all.iter().any(|it| is_time(&it.events[0].source)))
    }

    fn literal(&self, name: &str) -> Result<Operand, Error> {
        match ToolEvent::named(name).filter(|event| !event.is_time()).and_then(self.run.literal) {
            None => Err(self.blame(Fault::Literal(name.into()))),
            known => Ok(Operand::Known(known)),
        }
    }

    fn read(&mut self, name: &str, step: fn(usize) -> Step) -> Operand {
        let event = self.on_own_core(name).unwrap_or_else(|| name.into());
        let index = self.events.iter().position(|other| *other == event).unwrap_or_else(|| {
            self.events.push(event);
            self.events.len() - 1
        });
        self.push(step(index))
    }

    /// On a hybrid machine a bare name counts every kind of core, but a metric is about one kind.
    fn on_own_core(&self, name: &str) -> Option<String> {
        let pmu = self.top.pmu.as_deref().filter(|_| !name.contains('/'))?;
        let groups = self.metrics.pmus.parse(name).ok()?;
        let mut events = groups.iter().flat_map(|group| &group.events);
        let (event, modifiers) = name.split_once(':').unwrap_or((name, ""));
        events
            .any(|it| it.class == Class::Core && it.pmu == pmu)
            .then(|| format!("{pmu}/{event}/{modifiers}"))
    }

    fn apply(&mut self, operator: Operator, left: Operand, right: Operand) -> Operand {
        match (left, right) {
            (Operand::Known(Some(left)), Operand::Known(Some(right))) => {
                Operand::Known(operator.apply(left, right))
            }
            _ => self.push(Step::Apply(operator, left, right)),
        }
    }

    fn push(&mut self, step: Step) -> Operand {
        self.steps.push(step);
        Operand::Step(self.steps.len() - 1)
    }

    fn blame(&self, fault: Fault) -> Error {
        Error::Definition { metric: self.path.last().copied().unwrap_or(&self.top.name).into(), fault }
    }
}
