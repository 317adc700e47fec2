//! Works out a metric from counts.

/// What was counted of one event.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Input {
    /// The count, made up for multiplexing but not multiplied by the event's scale. So every time,
    /// `task-clock` and `duration_time` alike, is in nanoseconds.
    pub count: f64,
    /// How many PMUs' counts were added up, as with the units of an uncore PMU.
    pub sources: usize,
}

impl Input {
    /// The count of one PMU.
    pub fn of(count: f64) -> Self {
        Self { count, sources: 1 }
    }
}

/// A metric's value.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Outcome {
    /// In [`Formula::unit`]. Always finite.
    pub value: f64,
    /// Whether it deserves attention. `None` if there is no threshold, or that lacks an input.
    pub is_past_threshold: Option<bool>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Operator {
    Or,
    Xor,
    And,
    Less,
    Greater,
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
    Min,
    Max,
    /// A division that gives 0 where there is nothing to divide by.
    Ratio,
}

impl Operator {
    pub fn apply(self, left: f64, right: f64) -> Option<f64> {
        let (is_left, is_right) = (left != 0.0, right != 0.0);
        let value = match self {
            Self::Or => f64::from(is_left || is_right),
            Self::Xor => f64::from(is_left != is_right),
            Self::And => f64::from(is_left && is_right),
            Self::Less => f64::from(left < right),
            Self::Greater => f64::from(left > right),
            Self::Add => left + right,
            Self::Subtract => left - right,
            Self::Multiply => left * right,
            Self::Ratio if !is_right => 0.0,
            Self::Divide | Self::Ratio => left / right,
            Self::Remainder => left.trunc() % right.trunc(),
            Self::Min => left.min(right),
            Self::Max => left.max(right),
        };
        value.is_finite().then_some(value)
    }
}

/// A value that is known already, or that a step gives.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Operand {
    Known(Option<f64>),
    Step(usize),
}

/// A step uses only earlier ones, so a metric that is referred to many times is worked out once.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Step {
    Count(usize),
    Sources(usize),
    Apply(Operator, Operand, Operand),
    /// The condition, the value if it holds, and the value if not.
    Choose([Operand; 3]),
}

/// A metric that is ready to be worked out.
#[derive(Clone, Debug, PartialEq)]
pub struct Formula {
    pub(super) events: Vec<String>,
    pub(super) steps: Vec<Step>,
    pub(super) value: Operand,
    pub(super) threshold: Operand,
    pub(super) scale: f64,
    pub(super) unit: String,
}

impl Formula {
    /// The events to count, each once, as [`crate::Pmus::parse`] takes them.
    pub fn events(&self) -> &[String] {
        &self.events
    }

    /// Such as `%` or `GHz`, or nothing.
    pub fn unit(&self) -> &str {
        &self.unit
    }

    /// The value, given what was counted of the event at each index of [`Self::events`]. There is none
    /// if an event that it needs was not measured, or if it divides by zero.
    pub fn evaluate(&self, input: impl Fn(usize) -> Option<Input>) -> Option<Outcome> {
        let mut values = Vec::with_capacity(self.steps.len());
        let get = |values: &[Option<f64>], operand| match operand {
            Operand::Known(value) => value,
            Operand::Step(index) => values[index],
        };
        for step in &self.steps {
            let get = |operand| get(&values, operand);
            values.push(match *step {
                Step::Count(event) => input(event).map(|input| input.count).filter(|count| count.is_finite()),
                Step::Sources(event) => input(event).map(|input| input.sources as f64),
                Step::Apply(operator, left, right) => {
                    get(left).zip(get(right)).and_then(|(left, right)| operator.apply(left, right))
                }
                Step::Choose([condition, then, otherwise]) => {
                    get(condition).and_then(|holds| get(if holds != 0.0 { then } else { otherwise }))
                }
            });
        }
        Some(Outcome {
            value: Operator::Multiply.apply(get(&values, self.value)?, self.scale)?,
            is_past_threshold: get(&values, self.threshold).map(|holds| holds != 0.0),
        })
    }
}
