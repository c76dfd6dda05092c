//! What each variable's value may come from. The answer ignores the order of statements, so it
//! may name too much, which only costs a replay that was not needed.

use std::collections::{BTreeMap, BTreeSet};

use starlark::syntax::ast::{AstExpr, AstStmt, ExprP, StmtP};

use super::symbols::SymbolParameters;
use super::text::{EARLIER, NOW};
use super::tree::{self, CROSSINGS, Mutation, Names};
use crate::language::readings::is_reading;

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Provenance {
    Bars,
    /// A helper's parameter, which its caller knows more of.
    Argument,
    /// One of the two crossings, as a value.
    Crossing,
    /// An entry of `ctx.state`, or any of them.
    State(Option<String>),
}

pub type Sources = BTreeSet<Provenance>;

pub fn may_move(sources: &Sources) -> bool {
    sources.contains(&Provenance::Bars) || sources.contains(&Provenance::Argument)
}

/// The variables of a top-level function and of all that is nested in it, or those of the script.
#[derive(Default)]
pub struct Scope {
    variables: BTreeMap<String, Sources>,
    /// Other names for `ctx.state`.
    states: BTreeSet<String>,
    mutated: BTreeSet<String>,
    /// Those that may be changed under another name.
    shared: BTreeSet<String>,
    symbols: BTreeSet<String>,
    /// The readings that it names. The script may give such a name a meaning of its own.
    readings: BTreeSet<String>,
}

/// What holds for the whole script.
#[derive(Default)]
pub struct Globals {
    scope: Scope,
    /// The functions that change a list or a dict that they are given.
    mutators: BTreeSet<String>,
    /// The name that `on_bar` gives its argument. Helpers pass it on under the same.
    context: String,
    symbol_parameters: SymbolParameters,
    /// The script's own functions and constants.
    defined: BTreeSet<String>,
}

#[derive(Clone, Copy)]
pub struct Flow<'s> {
    pub globals: &'s Globals,
    pub scope: &'s Scope,
}

impl Globals {
    pub fn of(script: &AstStmt) -> Self {
        let defined = tree::defined_names(script).into_iter().map(String::from).collect();
        let mut globals = Self { defined, symbol_parameters: SymbolParameters::of(script), ..Self::default() };
        tree::each_statement(script, &mut |statement| {
            let StmtP::Def(def) = &statement.node else { return };
            let parameters: Names<'_> = tree::parameter_names(&def.params).collect();
            if def.name.ident == "on_bar" {
                globals.context = parameters.first().copied().unwrap_or_default().into();
            }
            let (empty, none) = (Scope::default(), Self::default());
            let flow = Flow { globals: &none, scope: &empty };
            tree::each_statement(&def.body, &mut |inner| {
                if tree::mutations(inner).iter().filter_map(|it| flow.root(it.object)).any(|it| parameters.contains(it))
                {
                    globals.mutators.insert(def.name.ident.clone());
                }
            });
        });
        // Each turn carries what the functions read one call further.
        loop {
            let mut scope = Scope::default();
            for statement in tree::statements(script) {
                let inner = globals.scope_of(statement);
                match &statement.node {
                    StmtP::Def(def) => {
                        scope.variables.extend(inner.variables.into_iter().filter(|it| it.0 == def.name.ident))
                    }
                    _ => {
                        inner.variables.into_iter().for_each(|it| scope.variables.entry(it.0).or_default().extend(it.1))
                    }
                }
            }
            if scope.variables == globals.scope.variables {
                return globals;
            }
            globals.scope = scope;
        }
    }

    pub fn scope_of(&self, statement: &AstStmt) -> Scope {
        let outer = tree::outer_names(statement).into_iter();
        let readings = outer.filter(|name| is_reading(name) && !self.defined.contains(*name));
        let mut scope = Scope {
            readings: readings.map(String::from).collect(),
            symbols: self.symbol_parameters.variables(statement),
            ..Scope::default()
        };
        tree::each_statement(statement, &mut |inner| {
            if let StmtP::Assign(assign) = &inner.node
                && matches!(&assign.rhs.node, ExprP::Dot(_, field) if field.node == "state")
            {
                scope.states.extend(tree::bound_names(&assign.lhs).into_iter().map(String::from));
            }
        });
        while self.spread(&mut scope, statement, &Sources::new()) {}
        scope
    }

    /// Whether a parameter of this name is the same at every bar.
    pub fn is_fixed(&self, parameter: &str) -> bool {
        parameter == "ctx" || parameter == self.context || parameter.starts_with(NOW)
    }

    /// Adds what one statement shows, and says whether any of that was new. `control` is what
    /// decided that it runs.
    fn spread(&self, scope: &mut Scope, statement: &AstStmt, control: &Sources) -> bool {
        let flow = Flow { globals: self, scope };
        let mut sources = control.clone();
        tree::own_expressions(statement).into_iter().for_each(|expression| flow.gather(expression, &mut sources));
        let mut found: Vec<(&str, Sources)> = Vec::new();
        match &statement.node {
            StmtP::Def(def) => {
                let mut read = Sources::new();
                def.body.visit_expr(|expression| flow.gather(expression, &mut read));
                read.remove(&Provenance::Crossing);
                found.push((&def.name.ident, read));
                let moving = tree::parameter_names(&def.params).filter(|name| !self.is_fixed(name));
                found.extend(moving.map(|name| (name, Sources::from([Provenance::Argument]))));
                sources.clear();
            }
            _ => found.extend(flow.writes(statement).into_iter().map(|name| (name, sources.clone()))),
        }
        // What is put into a list is also in any list that it was taken from or made of.
        let mut shared = Names::new();
        let bound = tree::assignment_target(statement).map(tree::bound_names).unwrap_or_default();
        for alias in bound.into_iter().filter(|name| scope.mutated.contains(*name)) {
            let originals = tree::own_expressions(statement).into_iter().flat_map(tree::free_names);
            for original in originals.filter(|name| flow.is_variable(name) && !scope.states.contains(*name)) {
                found.push((original, flow.of_name(alias)));
                shared.insert(original);
            }
        }
        for expression in tree::own_expressions(statement) {
            tree::each_expression(expression, &mut |inner| {
                if let ExprP::Lambda(lambda) = &inner.node {
                    found.extend(tree::parameter_names(&lambda.params).map(|name| (name, Sources::new())));
                }
                for clause in tree::comprehension(inner).into_iter().flat_map(|(clauses, _)| clauses) {
                    if let tree::Clause::For(each) = clause {
                        found.extend(tree::bound_names(&each.var).into_iter().map(|name| (name, flow.of(&each.over))));
                    }
                }
            });
        }
        let mutated = flow.mutated(statement);

        let mut is_new = false;
        scope.shared.extend(shared.into_iter().map(String::from));
        for name in mutated {
            is_new |= scope.mutated.insert(name.into());
        }
        for (name, more) in found {
            let known = scope.variables.entry(name.into()).or_default();
            is_new |= !more.is_subset(known);
            known.extend(more);
        }
        sources.remove(&Provenance::Crossing);
        tree::blocks(statement).into_iter().fold(is_new, |is_new, block| self.spread(scope, block, &sources) | is_new)
    }
}

impl Flow<'_> {
    pub fn is_variable(self, name: &str) -> bool {
        self.scope.variables.contains_key(name)
    }

    pub fn names_symbol(self, name: &str) -> bool {
        self.scope.symbols.contains(name) && self.is_variable(name)
    }

    pub fn is_shared(self, name: &str) -> bool {
        self.scope.shared.contains(name)
    }

    /// Whether the script has given this name a meaning of its own.
    pub fn is_defined(self, name: &str) -> bool {
        self.is_variable(name) || self.globals.scope.variables.contains_key(name)
    }

    pub fn of_name(self, name: &str) -> Sources {
        let mut sources = self.scope.variables.get(name).cloned().unwrap_or_default();
        let global = self.globals.scope.variables.get(name).into_iter().flatten();
        sources.extend(global.filter(|source| **source != Provenance::Argument).cloned());
        sources.extend((self.scope.readings.contains(name) || name == EARLIER).then_some(Provenance::Bars));
        sources.extend((CROSSINGS.contains(&name) && !self.is_defined(name)).then_some(Provenance::Crossing));
        sources
    }

    pub fn of(self, expression: &AstExpr) -> Sources {
        let mut sources = Sources::new();
        self.gather(expression, &mut sources);
        sources
    }

    fn gather(self, expression: &AstExpr, sources: &mut Sources) {
        let entry = |key: Option<&AstExpr>| Provenance::State(key.and_then(tree::text_literal).map(String::from));
        match &expression.node {
            _ if self.is_state(expression) => _ = sources.insert(entry(None)),
            ExprP::Identifier(name) => sources.extend(self.of_name(&name.ident)),
            ExprP::Dot(_, field) if ["bar", "now"].contains(&field.as_str()) => _ = sources.insert(Provenance::Bars),
            ExprP::Index(parts) if self.is_state(&parts.0) => {
                sources.insert(entry(Some(&parts.1)));
                self.gather(&parts.1, sources);
            }
            ExprP::Call(callee, arguments) => {
                match tree::method(callee).filter(|(object, _)| self.is_state(object)) {
                    Some(_) => _ = sources.insert(entry(arguments.args.first().map(|first| first.expr()))),
                    None => {
                        sources.extend(self.of(callee).into_iter().filter(|source| *source != Provenance::Crossing))
                    }
                }
                sources.extend((tree::identifier(callee) == Some("getattr")).then_some(Provenance::Bars));
                arguments.args.iter().for_each(|argument| self.gather(argument.expr(), sources));
            }
            other => other.visit_expr(|inner| self.gather(inner, sources)),
        }
    }

    fn is_state(self, expression: &AstExpr) -> bool {
        match &expression.node {
            ExprP::Dot(_, field) => field.node == "state",
            ExprP::Identifier(name) => self.scope.states.contains(&name.ident),
            _ => false,
        }
    }

    /// The variable that holds what the expression is part of, unless that is `ctx.state`.
    fn root(self, expression: &AstExpr) -> Option<&str> {
        let outermost = std::iter::successors(Some(expression), |part| tree::container(part));
        outermost.take_while(|part| !self.is_state(part)).last().and_then(tree::identifier)
    }

    fn mutated(self, statement: &AstStmt) -> Names<'_> {
        let mut objects: Vec<_> = tree::mutations(statement).into_iter().map(|mutation| mutation.object).collect();
        for expression in tree::own_expressions(statement) {
            tree::each_expression(expression, &mut |inner| {
                if let ExprP::Call(callee, arguments) = &inner.node
                    && tree::identifier(callee).is_some_and(|name| self.globals.mutators.contains(name))
                {
                    objects.extend(arguments.args.iter().map(|argument| argument.expr()));
                }
            });
        }
        objects.into_iter().filter_map(|object| self.root(object)).filter(|name| !self.globals.is_fixed(name)).collect()
    }

    /// The variables that the statement itself sets or changes, without the blocks in it.
    pub fn writes(self, statement: &AstStmt) -> Names<'_> {
        match &statement.node {
            StmtP::Def(def) => Names::from([def.name.ident.as_str()]),
            _ => {
                &tree::assignment_target(statement).map(tree::bound_names).unwrap_or_default()
                    | &self.mutated(statement)
            }
        }
    }

    /// The entries of `ctx.state` that the statement sets from the bars.
    pub fn entries_fed(self, statement: &AstStmt) -> Vec<Option<String>> {
        let entry = |Mutation { object, key, method }| {
            let mut parts = std::iter::successors(Some(object), |part| tree::container(part));
            let key = match parts.find(|part| tree::container(part).is_some_and(|outer| self.is_state(outer))) {
                // `setdefault` sets it once, and so makes a level.
                _ if self.is_state(object) => Some(key).filter(|_| method != Some("setdefault"))?,
                Some(part) => match &part.node {
                    ExprP::Index(parts) => Some(&parts.1),
                    ExprP::Call(_, arguments) => arguments.args.first().map(|first| first.expr()),
                    _ => None,
                },
                None => return None,
            };
            Some(key.and_then(tree::text_literal).map(String::from))
        };
        let is_fed = tree::own_expressions(statement).into_iter().any(|expression| may_move(&self.of(expression)));
        tree::mutations(statement).into_iter().filter(|_| is_fed).filter_map(entry).collect()
    }
}
