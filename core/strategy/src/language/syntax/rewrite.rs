//! Gives each side of a crossing its past.
//!
//! `crossed_above(a, b)` gets two more arguments, each of which says how to have that side at an
//! earlier bar (see `crossing::Past`). Where a side comes from a helper's parameter, the helper gets
//! one more parameter, and its callers pass the past of their argument. Every line keeps its number,
//! and the functions that work out pasts follow the last.

use std::collections::{BTreeMap, BTreeSet};

use starlark::syntax::AstModule;
use starlark::syntax::ast::{ArgumentP, AstAssignTarget, AstExpr, AstParameter, AstStmt, ExprP, ParameterP, StmtP};

use super::slice::{self, Waypoint};
use super::sources::{Flow, Globals, Provenance, may_move};
use super::text::{PAST, SourceText};
use super::tree::{self, Arguments, Clause};
use crate::language::Failure;
use crate::language::source::parse;

const LEVEL: &str = "False";

/// Far above real use. A crossing that is made of crossings copies each of them again.
const MAX_ADDED_BYTES: usize = 512 << 10;

/// Functions by name, each with the parameters whose pasts it needs.
type Demands = BTreeSet<(String, String)>;

struct Rewriting<'g> {
    globals: &'g Globals,
    script: &'g AstStmt,
    /// The script's functions at any depth.
    functions: BTreeMap<&'g str, &'g AstStmt>,
    demands: Demands,
    /// The functions that work out pasts.
    added: Vec<String>,
    added_bytes: usize,
}

/// `None` if the script has no crossing.
pub fn with_pasts(source: &str, script: &AstModule) -> Result<Option<String>, Failure> {
    if !tree::CROSSINGS.iter().any(|name| source.contains(name)) {
        return Ok(None);
    }
    let (script, mut functions) = (script.statement(), BTreeMap::new());
    tree::each_statement(script, &mut |statement| {
        if let StmtP::Def(def) = &statement.node {
            functions.insert(def.name.ident.as_str(), statement);
        }
    });
    let globals = &Globals::of(script);
    let mut rewriting =
        Rewriting { globals, script, functions, demands: Demands::new(), added: Vec::new(), added_bytes: 0 };
    // Each turn carries the helpers' demands one caller further.
    loop {
        let known = rewriting.demands.len();
        let mut rewritten = rewriting.rewrite(source, script);
        let mut next = 0;
        while let Some(function) = rewriting.added.get(next).cloned() {
            if rewriting.added_bytes > MAX_ADDED_BYTES {
                return Err(Failure::at(
                    None,
                    "its crossings are built on too many others; write their sides as `lambda ago:`",
                ));
            }
            let parsed = parse(&function).map_err(|failure| Failure { line: None, ..failure })?;
            rewritten += &rewriting.rewrite(&function, parsed.statement());
            next += 1;
        }
        if rewriting.demands.len() == known {
            return Ok(Some(rewritten));
        }
        (rewriting.added, rewriting.added_bytes) = Default::default();
    }
}

impl Rewriting<'_> {
    fn rewrite(&mut self, source: &str, block: &AstStmt) -> String {
        let mut insertions = BTreeSet::new();
        for statement in tree::statements(block) {
            let (globals, scope) = (self.globals, &self.globals.scope_of(statement));
            let (flow, text) = (Flow { globals, scope }, SourceText(source));
            let mut walk =
                Walk { all: self, flow, text, way: Vec::new(), blocks: Vec::new(), insertions: &mut insertions };
            walk.statement(statement);
        }
        let (mut rewritten, mut copied) = (String::new(), 0);
        for (place, text) in insertions {
            rewritten.extend([&source[copied..place], &text]);
            copied = place;
        }
        rewritten + &source[copied..]
    }

    fn demanded<'p>(&self, function: &str, parameters: &'p [AstParameter]) -> Vec<&'p str> {
        tree::parameter_names(parameters)
            .filter(|name| self.demands.contains(&(function.into(), (*name).into())))
            .collect()
    }

    /// The entries of `ctx.state` that a block sets from the bars whenever it runs, also through helpers.
    fn entries_fed(&self, block: &AstStmt, flow: Flow<'_>, seen: &mut BTreeSet<String>) -> Vec<Option<String>> {
        let mut entries = Vec::new();
        for statement in tree::statements(block) {
            entries.extend(flow.entries_fed(statement));
            for expression in tree::own_expressions(statement) {
                tree::each_expression(expression, &mut |inner| {
                    if let ExprP::Call(callee, _) = &inner.node
                        && let Some(name) = tree::identifier(callee)
                    {
                        entries.extend(self.entries_fed_by(name, seen));
                    }
                });
            }
        }
        entries
    }

    fn entries_fed_by(&self, function: &str, seen: &mut BTreeSet<String>) -> Vec<Option<String>> {
        let Some(def) = self.functions.get(function).filter(|_| seen.insert(function.into())) else {
            return Vec::new();
        };
        let outermost = tree::statements(self.script).into_iter().find(|top| top.span.contains(def.span.begin()));
        let scope = &self.globals.scope_of(outermost.unwrap_or(def));
        self.entries_fed(tree::blocks(def)[0], Flow { globals: self.globals, scope }, seen)
    }
}

/// Goes through one top-level statement.
struct Walk<'w, 'g, 'a> {
    all: &'w mut Rewriting<'g>,
    flow: Flow<'w>,
    text: SourceText<'a>,
    way: Vec<Waypoint<'a>>,
    /// Those that hold the statement at hand.
    blocks: Vec<&'a AstStmt>,
    insertions: &'w mut BTreeSet<(usize, String)>,
}

impl<'a> Walk<'_, '_, 'a> {
    fn block(&mut self, block: &'a AstStmt) {
        let start = self.way.len();
        self.blocks.push(block);
        for statement in tree::statements(block) {
            self.statement(statement);
            self.way.push(Waypoint::After(statement));
        }
        self.blocks.pop();
        self.way.truncate(start);
    }

    fn statement(&mut self, statement: &'a AstStmt) {
        tree::own_expressions(statement).into_iter().for_each(|expression| self.expression(expression));
        let start = self.way.len();
        match &statement.node {
            StmtP::For(each) => {
                self.way.push(Waypoint::Inside { variable: &each.var, over: &each.over, body: Some(&each.body) })
            }
            StmtP::Def(def) => {
                self.add_parameters(&def.name.ident, &def.params);
                self.way.push(Waypoint::Called { name: Some(&def.name.ident), parameters: &def.params });
            }
            _ => {}
        }
        tree::blocks(statement).into_iter().for_each(|block| self.block(block));
        self.way.truncate(start);
    }

    fn expression(&mut self, expression: &'a AstExpr) {
        let start = self.way.len();
        if let Some((clauses, made)) = tree::comprehension(expression) {
            for clause in clauses {
                match clause {
                    Clause::If(condition) => self.expression(condition),
                    Clause::For(each) => {
                        self.expression(&each.over);
                        self.way.push(Waypoint::Inside { variable: &each.var, over: &each.over, body: None });
                    }
                }
            }
            made.into_iter().for_each(|part| self.expression(part));
        } else {
            match &expression.node {
                ExprP::Lambda(lambda) => self.way.push(Waypoint::Called { name: None, parameters: &lambda.params }),
                ExprP::Call(callee, arguments) => self.call(callee, arguments),
                _ => {}
            }
            expression.visit_expr(|inner| self.expression(inner));
        }
        self.way.truncate(start);
    }

    fn add_parameters(&mut self, function: &str, parameters: &[AstParameter]) {
        let added: Vec<_> =
            self.all.demanded(function, parameters).iter().map(|name| format!("{PAST}{name}=None")).collect();
        let Some(last) = parameters.last().filter(|_| !added.is_empty()) else { return };
        self.insertions.insert(match last.node {
            ParameterP::KwArgs(..) => (last.span.begin().get() as usize, added.join(", ") + ", "),
            _ => (last.span.end().get() as usize, format!(", {}", added.join(", "))),
        });
    }

    fn call(&mut self, callee: &'a AstExpr, arguments: &'a Arguments) {
        let Some(last) = arguments.args.last() else { return };
        if arguments.args.iter().any(|argument| matches!(argument.node, ArgumentP::Args(_) | ArgumentP::KwArgs(_))) {
            return;
        }
        let positional: Vec<_> = arguments.args.iter().filter(|it| it.name().is_none()).map(|it| it.expr()).collect();
        let helper = tree::identifier(callee).and_then(|name| self.all.functions.get(name));
        let mut added = Vec::new();
        if let Some(StmtP::Def(def)) = helper.map(|def| &def.node) {
            let by_place = def
                .params
                .iter()
                .map_while(|param| matches!(param.node, ParameterP::Normal(..)).then(|| param.ident()).flatten());
            let mut given: BTreeMap<_, _> = by_place.map(|name| name.ident.as_str()).zip(positional).collect();
            given.extend(arguments.args.iter().filter_map(|argument| Some((argument.name()?, argument.expr()))));
            for name in self.all.demanded(&def.name.ident, &def.params) {
                let has_default = |param: &AstParameter| matches!(&param.node, ParameterP::Normal(own, _, Some(_)) if own.ident == name);
                match given.get(name) {
                    Some(argument) => added.push(format!("{PAST}{name}={}", self.past(argument))),
                    None if def.params.iter().any(has_default) => added.push(format!("{PAST}{name}={LEVEL}")),
                    None => {}
                }
            }
        } else if positional.len() == 2
            && arguments.args.len() == 2
            && self.flow.of(callee).contains(&Provenance::Crossing)
            && tree::method(callee).is_none()
        {
            added.extend(positional.into_iter().map(|side| self.past(side)));
        }
        if !added.is_empty() {
            self.insertions.insert((last.span.end().get() as usize, format!(", {}", added.join(", "))));
        }
    }

    /// The text of the value's past.
    fn past(&mut self, value: &'a AstExpr) -> String {
        self.work_out(value).unwrap_or_else(|why| format!("{why:?}"))
    }

    fn work_out(&mut self, value: &'a AstExpr) -> Result<String, String> {
        if let ExprP::Lambda(_) = value.node {
            return Ok(LEVEL.into());
        }
        let sources = self.flow.of(value);
        if sources.iter().any(|source| matches!(source, Provenance::State(_))) {
            let mut seen = BTreeSet::new();
            let mut fed = self.all.entries_fed_by("on_bar", &mut seen);
            self.blocks.iter().for_each(|block| fed.extend(self.all.entries_fed(block, self.flow, &mut seen)));
            let is_fed =
                |entry: &Option<String>| fed.iter().any(|fed| fed.is_none() || entry.is_none() || fed == entry);
            if sources.iter().any(|source| matches!(source, Provenance::State(entry) if is_fed(entry))) {
                return Err("it comes from an entry of ctx.state that is set from the bars on every call".into());
            }
        }
        let is_in_lambda = self.way.iter().any(|step| matches!(step, Waypoint::Called { name: None, .. }));
        if !may_move(&sources) && !is_in_lambda {
            return Ok(LEVEL.into());
        }
        let slice = slice::of(value, &self.way, self.flow, self.text)?;
        for (variable, over) in &slice.counted {
            self.count_turns(variable, over)
                .ok_or("it comes from a loop whose heading has a comment inside brackets")?;
        }
        self.all.demands.extend(slice.demands.iter().map(|&(function, name)| (function.into(), name.into())));
        if let ([(_, parameter)], 2) = (&slice.demands[..], slice.lines.len())
            && tree::identifier(value) == Some(parameter)
        {
            return Ok(format!("{PAST}{parameter}"));
        }
        let name = format!("_picket_side_{}", self.all.added.len());
        let (parameters, arguments): (Vec<_>, Vec<_>) = slice.inputs.into_iter().unzip();
        let body: Vec<_> = slice.lines.into_iter().rev().collect();
        let function = format!("def {name}({}):\n{}\n", parameters.join(", "), body.join("\n"));
        self.all.added_bytes += function.len();
        self.all.added.push(function);
        Ok(format!("({}, {name}, {})", if slice.is_doubtful { "True" } else { "False" }, arguments.join(", ")))
    }

    fn count_turns(&mut self, variable: &AstAssignTarget, over: &AstExpr) -> Option<()> {
        let (names, items) = (self.text.extent(variable)?, self.text.extent(over)?);
        let turn = format!("{}, (", slice::turn_of(over));
        self.insertions.extend([
            (names.0, turn),
            (names.1, ")".into()),
            (items.0, "enumerate((".into()),
            (items.1, "))".into()),
        ]);
        Some(())
    }
}
