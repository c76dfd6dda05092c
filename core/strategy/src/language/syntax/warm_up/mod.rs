//! How many bars a script needs, for the readings whose periods follow from literals and parameters.
//!
//! It runs `on_bar` on guesses in place of values, and takes both ways wherever it cannot tell.

mod reading;

use picket_trading::{Param, Timeframe};
use starlark::syntax::ast::{
    ArgumentP, AssignTargetP, AstAssignTarget, AstExpr, AstLiteral, AstStmt, BinOp, ExprP, ParameterP, StmtP,
};

use super::constants::{self, MAX_ITEMS};
use super::guess::{Function, FunctionBody, Guess, Known};
use super::tree::{self, Arguments, CROSSINGS, Clause};
use crate::language::readings::{self};
use crate::warmth::Needs;

/// Statements and expressions. Whatever lies beyond them is not foreseen.
const FUEL: u32 = 50_000;
const MAX_DEPTH: usize = 20;

type Variables<'a> = Vec<(&'a str, Guess<'a>)>;

struct Activation<'a> {
    variables: Variables<'a>,
    parent: Option<usize>,
    returned: Option<Guess<'a>>,
}

/// How a statement surely ends.
#[derive(Clone, Copy, PartialEq)]
enum BlockEnd {
    Next,
    Continue,
    Break,
    Return,
}

struct Rehearsal<'a> {
    script: Vec<&'a AstStmt>,
    names: &'a [String],
    params: &'a [Param],
    globals: Variables<'a>,
    /// None is dropped, since a function may outlive the call that defined it.
    frames: Vec<Activation<'a>>,
    frame: Option<usize>,
    depth: usize,
    fuel: u32,
    needs: Needs,
    /// What the reading whose function is being followed gives to the readings inside.
    timeframe: Option<Timeframe>,
}

pub fn needs(script: &AstStmt, names: &[String], params: &[Param]) -> Needs {
    let (script, globals, frames) = (tree::statements(script), Vec::new(), Vec::new());
    let mut rehearsal = Rehearsal {
        script,
        names,
        params,
        globals,
        frames,
        frame: None,
        depth: 0,
        fuel: FUEL,
        needs: Needs::default(),
        timeframe: None,
    };
    let on_bar = rehearsal.global("on_bar");
    rehearsal.call(&on_bar.known, &[Known::Context.into()], &[]);
    rehearsal.needs
}

fn find<'v, 'a>(variables: &'v Variables<'a>, name: &str) -> Option<&'v Guess<'a>> {
    variables.iter().find(|(own, _)| *own == name).map(|(_, value)| value)
}

fn set<'a>(variables: &mut Variables<'a>, name: &'a str, value: Guess<'a>) {
    match variables.iter_mut().find(|(own, _)| *own == name) {
        Some((_, old)) => *old = value,
        None => variables.push((name, value)),
    }
}

/// The variables that a statement, with its blocks, sets or changes.
fn written(statement: &AstStmt) -> tree::Names<'_> {
    let mut names = tree::Names::new();
    tree::each_statement(statement, &mut |inner| {
        names.extend(tree::assignment_target(inner).into_iter().flat_map(tree::bound_names));
        names.extend(tree::mutations(inner).iter().filter_map(|mutation| tree::identifier(mutation.object)));
    });
    names
}

impl<'a> Rehearsal<'a> {
    fn burn(&mut self) -> bool {
        self.fuel = self.fuel.saturating_sub(1);
        self.fuel > 0
    }

    fn variables(&mut self) -> &mut Variables<'a> {
        match self.frame {
            Some(frame) => &mut self.frames[frame].variables,
            None => &mut self.globals,
        }
    }

    fn look_up(&mut self, name: &'a str) -> Guess<'a> {
        let mut frames = std::iter::successors(self.frame, |frame| self.frames[*frame].parent);
        frames.find_map(|frame| find(&self.frames[frame].variables, name)).cloned().unwrap_or_else(|| self.global(name))
    }

    /// Runs only the top-level statements that make it, and only once.
    fn global(&mut self, name: &'a str) -> Guess<'a> {
        if let Some(value) = find(&self.globals, name) {
            return value.clone();
        }
        let known = match name {
            "True" | "False" => Known::Bool(name == "True"),
            "None" => Known::None,
            _ => Known::Builtin(name),
        };
        self.globals.push((name, known.into()));
        let (frame, place) = (self.frame.take(), self.globals.len() - 1);
        for index in 0..self.script.len() {
            let statement = self.script[index];
            if match &statement.node {
                StmtP::Def(def) => def.name.ident == name,
                _ => written(statement).contains(name),
            } {
                self.statement(statement);
            }
        }
        self.frame = frame;
        self.globals[place].1.clone()
    }

    fn block(&mut self, block: &'a AstStmt) -> BlockEnd {
        let StmtP::Statements(statements) = &block.node else { return self.statement(block) };
        statements
            .iter()
            .map(|statement| self.block(statement))
            .find(|ending| *ending != BlockEnd::Next)
            .unwrap_or(BlockEnd::Next)
    }

    fn statement(&mut self, statement: &'a AstStmt) -> BlockEnd {
        match &statement.node {
            _ if !self.burn() => return BlockEnd::Return,
            StmtP::Break => return BlockEnd::Break,
            StmtP::Continue => return BlockEnd::Continue,
            StmtP::Return(value) => {
                let value = value.as_ref().map_or(Known::None.into(), |value| self.value(value));
                if let Some(returned) = self.frame.map(|frame| &mut self.frames[frame].returned) {
                    *returned = Some(returned.as_ref().map_or(value.clone(), |earlier| earlier.or(&value)));
                }
                return BlockEnd::Return;
            }
            StmtP::If(condition, then) => return self.branch(condition, then, None),
            StmtP::IfElse(condition, blocks) => return self.branch(condition, &blocks.0, Some(&blocks.1)),
            StmtP::For(each) => {
                let over = self.value(&each.over);
                return self.repeat(&each.var, &over, &each.body);
            }
            StmtP::Expression(expression) => _ = self.value(expression),
            StmtP::Assign(assign) => {
                let value = self.value(&assign.rhs);
                self.assign(&assign.lhs, value);
            }
            StmtP::AssignModify(target, operator, operand) => {
                let old = if let AssignTargetP::Identifier(name) = &target.node {
                    self.look_up(&name.ident)
                } else {
                    Guess::unknown(0)
                };
                let operand = self.value(operand);
                self.assign(target, constants::operate(&old, constants::operator_of(*operator), &operand));
            }
            StmtP::Def(def) => {
                let function =
                    Function { parameters: &def.params, body: FunctionBody::Block(&def.body), home: self.frame };
                set(self.variables(), &def.name.ident, Known::Function(function).into());
            }
            StmtP::Statements(_) => return self.block(statement),
            StmtP::Pass | StmtP::Load(_) => {}
        }
        BlockEnd::Next
    }

    fn assign(&mut self, target: &'a AstAssignTarget, value: Guess<'a>) {
        match &target.node {
            AssignTargetP::Identifier(name) => set(self.variables(), &name.ident, value),
            AssignTargetP::Tuple(parts) => {
                for (place, part) in parts.iter().enumerate() {
                    let item = |whole: &Known<'a>| whole.item(place).map_or(Known::Nothing, |item| item.known);
                    let bars = value.known.item(place).map_or(value.bars, |item| item.bars);
                    self.assign(part, Guess { known: value.known.map(item), bars });
                }
            }
            AssignTargetP::Index(parts) => {
                self.value(&parts.1);
                self.change(&parts.0, |old| Guess::unknown(old.bars.max(value.bars)));
            }
            AssignTargetP::Dot(..) => {}
        }
    }

    fn change(&mut self, object: &'a AstExpr, rule: impl FnOnce(Guess<'a>) -> Guess<'a>) {
        let old = self.value(object);
        if let Some(name) = tree::identifier(object) {
            set(self.variables(), name, rule(old));
        }
    }

    fn branch(&mut self, condition: &'a AstExpr, then: &'a AstStmt, otherwise: Option<&'a AstStmt>) -> BlockEnd {
        let condition = self.value(condition);
        let run = |this: &mut Self, truth| {
            if truth { this.block(then) } else { otherwise.map_or(BlockEnd::Next, |block| this.block(block)) }
        };
        if let Some(truth) = condition.known.truth() {
            return run(self, truth);
        }
        let before = self.variables().clone();
        let first = run(self, true);
        let after_first = std::mem::replace(self.variables(), before);
        let second = run(self, false);
        if second == BlockEnd::Return {
            *self.variables() = after_first;
        } else if first != BlockEnd::Return {
            self.merge(after_first, condition.bars);
        }
        if let Some(returned) = self.frame.and_then(|frame| self.frames[frame].returned.as_mut()) {
            returned.bars = returned.bars.max(condition.bars);
        }
        if first == second { first } else { BlockEnd::Next }
    }

    /// Each variable may also have its value in `other`, by a condition that needs `bars`.
    fn merge(&mut self, other: Variables<'a>, bars: u32) {
        let variables = self.variables();
        for (name, value) in other {
            let merged = find(variables, name).map_or(value.clone(), |own| own.or(&value));
            let is_chosen = matches!(merged.known, Known::Either(_) | Known::Nothing);
            set(variables, name, merged.needing(if is_chosen { bars } else { 0 }));
        }
    }

    /// The items to try, and whether those are all. Of a long range, the ends need the most bars.
    fn turns(over: &Guess<'a>) -> (Vec<Guess<'a>>, bool) {
        match (&over.known, over.known.length()) {
            (Known::List(_) | Known::Dict(_), Some(0)) | (_, None) => (vec![Guess::unknown(over.bars)], false),
            (known, Some(length)) if length > MAX_ITEMS => {
                ([0, length - 1].iter().filter_map(|turn| known.item(*turn)).collect(), false)
            }
            (known, _) => (constants::items(known).unwrap_or_default(), true),
        }
    }

    fn repeat(&mut self, variable: &'a AstAssignTarget, over: &Guess<'a>, body: &'a AstStmt) -> BlockEnd {
        let (items, are_all) = Self::turns(over);
        let forget = |this: &mut Self| {
            for name in if are_all { tree::Names::new() } else { written(body) } {
                let bars = find(this.variables(), name).map_or(0, |old| old.bars);
                set(this.variables(), name, Guess::unknown(bars));
            }
        };
        for item in items {
            forget(self);
            self.assign(variable, item);
            match self.block(body) {
                BlockEnd::Return if are_all => return BlockEnd::Return,
                BlockEnd::Break if are_all => break,
                _ => {}
            }
        }
        forget(self);
        BlockEnd::Next
    }

    fn value(&mut self, expression: &'a AstExpr) -> Guess<'a> {
        if !self.burn() {
            return Guess::unknown(0);
        }
        match &expression.node {
            ExprP::Identifier(name) => self.look_up(&name.ident),
            ExprP::Literal(AstLiteral::Int(number)) => {
                number.node.to_string().parse().map_or(Known::Nothing, Known::Number).into()
            }
            ExprP::Literal(AstLiteral::Float(number)) => Known::Number(number.node).into(),
            ExprP::Literal(AstLiteral::String(text)) => Known::Text(text).into(),
            ExprP::List(items) | ExprP::Tuple(items) => {
                Guess::list(items.iter().map(|item| self.value(item)).collect())
            }
            ExprP::Dict(entries) => {
                let entries: Vec<_> = entries.iter().map(|(key, value)| (self.value(key), self.value(value))).collect();
                Guess {
                    bars: entries.iter().map(|entry| entry.1.bars).max().unwrap_or(0),
                    known: Known::Dict(entries.into()),
                }
            }
            ExprP::Dot(object, field) => match self.value(object) {
                Guess { known: Known::Context, .. } if field.node == "params" => Known::Params.into(),
                Guess { known: Known::Context, .. } => Guess::unknown(["bar", "now"].contains(&field.as_str()).into()),
                Guess { known: Known::Params, .. } => self.param(field),
                other => Guess::unknown(other.bars),
            },
            ExprP::Index(parts) => match (self.value(&parts.0), self.value(&parts.1)) {
                (Guess { known: Known::Params, .. }, Guess { known: Known::Text(name), .. }) => self.param(name),
                (container, key) => constants::index(&container, &key),
            },
            ExprP::Not(operand) => {
                let operand = self.value(operand);
                Guess { known: operand.known.truth().map_or(Known::Nothing, |truth| Known::Bool(!truth)), ..operand }
            }
            ExprP::Minus(operand) => {
                constants::operate(&Known::Number(0.0).into(), BinOp::Subtract, &self.value(operand))
            }
            ExprP::Op(left, operator @ (BinOp::And | BinOp::Or), right) => {
                let (left, decisive) = (self.value(left), *operator == BinOp::Or);
                if left.known.truth() == Some(decisive) {
                    return left;
                }
                let right = self.value(right);
                let is_decided = left.known.truth().is_some()
                    || right.known.truth() == Some(decisive) && matches!(right.known, Known::Bool(_));
                if is_decided { right.needing(left.bars) } else { left.or(&right) }
            }
            ExprP::Op(left, operator, right) => constants::operate(&self.value(left), *operator, &self.value(right)),
            ExprP::If(parts) => {
                let condition = self.value(&parts.0);
                match condition.known.truth() {
                    Some(truth) => self.value(if truth { &parts.1 } else { &parts.2 }),
                    None => self.value(&parts.1).or(&self.value(&parts.2)).needing(condition.bars),
                }
            }
            ExprP::Lambda(lambda) => Known::Function(Function {
                parameters: &lambda.params,
                body: FunctionBody::Expression(&lambda.body),
                home: self.frame,
            })
            .into(),
            ExprP::Call(callee, arguments) => self.call_expression(callee, arguments),
            other => match tree::comprehension(expression) {
                Some((clauses, made)) => {
                    let (mut items, mut are_all) = (Vec::new(), made.len() == 1);
                    self.in_frame(self.frame, Vec::new(), |this| {
                        this.comprehend(&clauses, &made, &mut items, &mut are_all)
                    });
                    let list = Guess::list(items);
                    if are_all { list } else { Guess::unknown(list.bars) }
                }
                None => {
                    let mut bars = 0;
                    other.visit_expr(|inner| bars = bars.max(self.value(inner).bars));
                    Guess::unknown(bars)
                }
            },
        }
    }

    fn comprehend(
        &mut self,
        clauses: &[Clause<'a>],
        made: &[&'a AstExpr],
        items: &mut Vec<Guess<'a>>,
        are_all: &mut bool,
    ) {
        match clauses.split_first() {
            _ if !self.burn() => *are_all = false,
            None => items.extend(made.iter().map(|part| self.value(part))),
            Some((Clause::If(condition), rest)) => {
                let truth = self.value(condition).known.truth();
                *are_all &= truth.is_some();
                if truth != Some(false) {
                    self.comprehend(rest, made, items, are_all);
                }
            }
            Some((Clause::For(each), rest)) => {
                let (turns, all_turns) = Self::turns(&self.value(&each.over));
                *are_all &= all_turns;
                for item in turns {
                    self.assign(&each.var, item);
                    self.comprehend(rest, made, items, are_all);
                }
            }
        }
    }

    fn param(&self, name: &str) -> Guess<'a> {
        let known = match self.names.iter().zip(self.params).find(|(own, _)| *own == name).map(|(_, param)| param) {
            Some(Param::Bool(flag)) => Known::Bool(*flag),
            Some(Param::Int(number)) => Known::Number(*number as f64),
            Some(Param::Float(number)) => Known::Number(*number),
            Some(Param::Text(text)) => Known::Text(text),
            None => Known::Nothing,
        };
        known.into()
    }

    fn in_frame<T>(&mut self, parent: Option<usize>, variables: Variables<'a>, work: impl FnOnce(&mut Self) -> T) -> T {
        self.frames.push(Activation { variables, parent, returned: None });
        let outer = self.frame.replace(self.frames.len() - 1);
        self.depth += 1;
        let result = work(self);
        self.depth -= 1;
        self.frame = outer;
        result
    }

    fn call_expression(&mut self, callee: &'a AstExpr, arguments: &'a Arguments) -> Guess<'a> {
        let (mut positional, mut named, mut is_spread) = (Vec::new(), Vec::new(), false);
        for argument in &arguments.args {
            let value = self.value(argument.expr());
            match (&argument.node, &value.known) {
                (ArgumentP::Positional(_), _) => positional.push(value),
                (ArgumentP::Named(name, _), _) => named.push((name.as_str(), value)),
                (_, Known::List(items)) => positional.extend(items.iter().cloned()),
                _ => is_spread = true,
            }
        }
        let bars =
            positional.iter().chain(named.iter().map(|(_, value)| value)).map(|value| value.bars).max().unwrap_or(0);
        let Some((object, name)) = tree::method(callee) else {
            let callee = self.value(callee);
            let results =
                callee.known.options().iter().filter(|_| !is_spread).map(|one| self.call(one, &positional, &named));
            return results.reduce(|one, other| one.or(&other)).unwrap_or(Guess::unknown(bars)).needing(callee.bars);
        };
        let mut result = Guess::unknown(bars);
        self.change(object, |old| {
            result = constants::method(&old, name, &positional).unwrap_or(Guess::unknown(bars.max(old.bars)));
            match name {
                "append" => constants::operate(&old, BinOp::Add, &Guess::list(positional)),
                _ if tree::MUTATORS.contains(&name) => Guess::unknown(bars.max(old.bars)),
                _ => old,
            }
        });
        result
    }

    fn call(&mut self, callee: &Known<'a>, positional: &[Guess<'a>], named: &[(&'a str, Guess<'a>)]) -> Guess<'a> {
        let all = || positional.iter().chain(named.iter().map(|(_, value)| value));
        let bars = all().map(|value| value.bars).max().unwrap_or(0);
        let result = match *callee {
            Known::Function(function) if self.depth < MAX_DEPTH => self.call_function(function, positional, named),
            Known::Builtin(name) if let Some(reading) = readings::named(name) => {
                Guess::unknown(self.read(reading, positional, named).max(bars))
            }
            Known::Builtin(name) if CROSSINGS.contains(&name) => {
                self.needs.crosses = true;
                let side = |side: &Guess<'a>| match &side.known {
                    Known::Function(_) | Known::Builtin(_) => {
                        self.call(&side.known, &[Known::Number(1.0).into()], &[]).bars
                    }
                    _ => side.bars + u32::from(side.bars > 0),
                };
                Guess::unknown(positional.iter().map(side).max().unwrap_or(0))
            }
            Known::Builtin(name) => {
                let mut bars = bars;
                // As `map` and `sorted` do. Elsewhere, a built-in's name is a variable that is not set yet.
                let takes_builtin = ["map", "filter"].contains(&name) || named.iter().any(|(own, _)| *own == "key");
                let is_called = |value: &&Guess<'a>| match value.known {
                    Known::Builtin(_) => takes_builtin,
                    _ => matches!(value.known, Known::Function(_)),
                };
                for function in all().filter(is_called) {
                    let over = positional.iter().find(|value| value.known.length().is_some()).cloned();
                    for item in Self::turns(&over.unwrap_or(Guess::unknown(0))).0 {
                        bars = bars.max(self.call(&function.known, &[item], &[]).bars);
                    }
                }
                Guess {
                    known: constants::builtin(name, positional).filter(|_| named.is_empty()).unwrap_or(Known::Nothing),
                    bars,
                }
            }
            _ => Guess::unknown(bars),
        };
        self.needs.bars = self.needs.bars.max(result.bars);
        result
    }

    fn call_function(
        &mut self,
        function: Function<'a>,
        positional: &[Guess<'a>],
        named: &[(&'a str, Guess<'a>)],
    ) -> Guess<'a> {
        self.in_frame(function.home, named.to_vec(), |this| {
            let mut positional = positional.iter().cloned();
            for parameter in function.parameters {
                let (name, value) = match &parameter.node {
                    ParameterP::Normal(name, ..) if named.iter().any(|(own, _)| *own == name.ident) => continue,
                    ParameterP::Normal(name, _, default) => {
                        (name, positional.next().or_else(|| Some(this.value(default.as_ref()?))))
                    }
                    ParameterP::Args(name, _) => (name, Some(Guess::list(positional.by_ref().collect()))),
                    ParameterP::KwArgs(name, _) => (name, None),
                    ParameterP::Slash | ParameterP::NoArgs => continue,
                };
                set(this.variables(), &name.ident, value.unwrap_or(Guess::unknown(0)));
            }
            let block = match function.body {
                FunctionBody::Expression(expression) => return this.value(expression),
                FunctionBody::Block(block) => block,
            };
            let falls_off = this.block(block) != BlockEnd::Return;
            let returned = this.frame.and_then(|frame| this.frames[frame].returned.take());
            let none = Guess::from(Known::None);
            returned.map_or(none.clone(), |value| if falls_off { value.or(&none) } else { value })
        })
    }
}
