//! The statements that lead to one value, written out as a function that can run at an earlier bar.

use starlark::syntax::ast::{AstAssignTarget, AstExpr, AstParameter, AstStmt, ExprP, StmtP};

use super::sources::{Flow, Provenance, may_move};
use super::text::{EARLIER, NOW, PAST, SourceText};
use super::tree::{self, Names};

/// One thing that lies on the way from the start of a top-level function to a value.
#[derive(Clone, Copy)]
pub enum Waypoint<'a> {
    /// A statement that has run before it.
    After(&'a AstStmt),
    /// A loop that it is in. A comprehension has no body.
    Inside { variable: &'a AstAssignTarget, over: &'a AstExpr, body: Option<&'a AstStmt> },
    /// A function that it is in. A lambda has no name.
    Called { name: Option<&'a str>, parameters: &'a [AstParameter] },
}

/// The variable that counts the turns of the loop over `over`.
pub fn turn_of(over: &AstExpr) -> String {
    format!("{NOW}turn_{}", over.span.begin().get())
}

#[derive(Default)]
pub struct ProgramSlice<'a> {
    /// The function's statements, last first.
    pub lines: Vec<String>,
    /// Its parameters, each with what to pass for it.
    pub inputs: Vec<(String, String)>,
    /// It is not certain to give the value again, or to change nothing, so each run must check that.
    pub is_doubtful: bool,
    /// The loops whose turns it needs counted.
    pub counted: Vec<(&'a AstAssignTarget, &'a AstExpr)>,
    /// The functions' parameters whose pasts it needs.
    pub demands: Vec<(&'a str, &'a str)>,
}

struct Slicer<'a, 's> {
    flow: Flow<'s>,
    text: SourceText<'a>,
    slice: ProgramSlice<'a>,
    needed: Names<'a>,
    /// Between the step at hand and the value.
    written: Names<'a>,
}

/// The error says why the value's earlier ones cannot be told.
pub fn of<'a>(
    value: &'a AstExpr,
    way: &[Waypoint<'a>],
    flow: Flow<'_>,
    text: SourceText<'a>,
) -> Result<ProgramSlice<'a>, String> {
    let mut slicer = Slicer { flow, text, slice: ProgramSlice::default(), needed: Names::new(), written: Names::new() };
    slicer.slice.lines.push(format!(" return {}", text.copy(value)));
    slicer.need(value);
    for (place, step) in way.iter().enumerate().rev() {
        slicer.keep_symbols();
        match *step {
            Waypoint::After(statement) => slicer.pass(statement),
            Waypoint::Inside { variable, over, body } => slicer.leave_loop(variable, over, body)?,
            Waypoint::Called { name, parameters } => slicer.leave_function(name, parameters, place > 0),
        }
    }
    Ok(slicer.slice)
}

impl<'a> Slicer<'a, '_> {
    fn need(&mut self, expression: &'a AstExpr) {
        let names = tree::free_names(expression);
        self.slice.is_doubtful |= names.iter().any(|name| self.flow.is_shared(name));
        self.needed.extend(names);
        self.slice.is_doubtful |= self.flow.of(expression).iter().any(|source| matches!(source, Provenance::State(_)));
        tree::each_expression(expression, &mut |inner| {
            if let ExprP::Call(callee, _) = &inner.node {
                self.slice.is_doubtful |= tree::identifier(callee).is_none_or(|name| self.flow.is_defined(name));
            }
        });
    }

    fn input(&mut self, name: &str, argument: &str) -> String {
        let input = (format!("{NOW}{name}"), argument.to_owned());
        if !self.slice.inputs.contains(&input) {
            self.slice.inputs.push(input.clone());
        }
        input.0
    }

    /// Takes the variable as it is now, in place of working it out again.
    fn hand_over(&mut self, name: &'a str) {
        let input = self.input(name, name);
        self.slice.lines.push(format!(" {name} = {input}"));
        self.needed.remove(name);
    }

    fn keep_symbols(&mut self) {
        for name in self.needed.clone() {
            if self.flow.names_symbol(name) && !self.written.contains(name) {
                self.hand_over(name);
            }
        }
    }

    fn is_settled(&self, name: &str) -> bool {
        !may_move(&self.flow.of_name(name)) && !self.written.contains(name)
    }

    /// The variables that a statement and its blocks may set or change.
    fn all_writes(&self, statement: &'a AstStmt) -> Names<'a> {
        let blocks = if let StmtP::Def(_) = statement.node { Vec::new() } else { tree::blocks(statement) };
        blocks.into_iter().fold(self.flow.writes(statement), |names, block| &names | &self.all_writes(block))
    }

    fn pass(&mut self, statement: &'a AstStmt) {
        let writes = self.all_writes(statement);
        let wanted = &writes & &self.needed;
        let is_simple = tree::blocks(statement).is_empty();
        if is_simple && wanted.iter().all(|name| self.is_settled(name)) {
            wanted.into_iter().for_each(|name| self.hand_over(name));
        } else if !wanted.is_empty() {
            match &statement.node {
                StmtP::Assign(assign) => self.needed = &self.needed - &tree::bound_names(&assign.lhs),
                _ => self.slice.is_doubtful = true,
            }
            self.slice.is_doubtful |= !tree::mutations(statement).is_empty();
            // What one line of a block needs, an earlier or, in a loop, a later one may set.
            loop {
                let known = self.needed.len();
                let copy = self.copy(statement, 1, false, true);
                if self.needed.len() == known || is_simple {
                    break self.slice.lines.push(copy);
                }
            }
        }
        self.written.extend(writes);
    }

    /// A statement without the lines that nothing needs. With `whole`, all of a simple one or a `def`.
    fn copy(&mut self, statement: &'a AstStmt, depth: usize, in_loop: bool, whole: bool) -> String {
        let indent = " ".repeat(depth);
        let is_wanted =
            whole || !self.all_writes(statement).is_disjoint(&self.needed) || in_loop && has_jump(statement);
        if !is_wanted {
            return format!("{indent}pass");
        }
        tree::own_expressions(statement).into_iter().for_each(|expression| self.need(expression));
        if let StmtP::AssignModify(target, ..) = &statement.node {
            self.needed.extend(tree::bound_names(target));
        }
        if let StmtP::Def(def) = &statement.node {
            let around = self.needed.clone();
            def.body.visit_expr(|expression| self.need(expression));
            self.needed = &around | &(&self.needed - &tree::parameter_names(&def.params).collect());
            return self.text.reindented(statement, depth);
        }
        let in_loop = in_loop || matches!(statement.node, StmtP::For(_));
        let mut lines = vec![format!("{indent}{}", self.text.heading(statement))];
        for (place, block) in tree::blocks(statement).into_iter().enumerate() {
            lines.extend((place > 0).then(|| format!("{indent}else:")));
            lines.extend(tree::statements(block).into_iter().map(|inner| self.copy(inner, depth + 1, in_loop, false)));
        }
        lines.join("\n")
    }

    fn leave_loop(
        &mut self,
        variable: &'a AstAssignTarget,
        over: &'a AstExpr,
        body: Option<&'a AstStmt>,
    ) -> Result<(), String> {
        let wanted = &tree::bound_names(variable) & &self.needed;
        if !may_move(&self.flow.of(over)) && wanted.is_disjoint(&self.written) {
            wanted.into_iter().for_each(|name| self.hand_over(name));
        } else if !wanted.is_empty() {
            let turn = self.input(&turn_of(over), &turn_of(over));
            self.slice.lines.push(format!(" {} = list({})[{turn}]", self.text.copy(variable), self.text.copy(over)));
            self.slice.counted.push((variable, over));
            self.slice.is_doubtful = true;
            self.needed = &self.needed - &wanted;
            self.need(over);
        }
        let writes = body.map(|body| self.all_writes(body)).unwrap_or_default();
        for name in &writes & &self.needed {
            if !self.is_settled(name) {
                return Err(format!("`{name}` is carried from one turn of a loop to the next"));
            }
            self.hand_over(name);
        }
        self.written.extend(&writes | &tree::bound_names(variable));
        Ok(())
    }

    fn leave_function(&mut self, function: Option<&'a str>, parameters: &'a [AstParameter], is_nested: bool) {
        for name in &tree::parameter_names(parameters).collect::<Names<'_>>() & &self.needed {
            if self.flow.globals.is_fixed(name) {
                self.hand_over(name);
                continue;
            }
            let past = format!("{PAST}{name}");
            let past = function.map_or("None".into(), |_| self.input(&past, &past));
            let now = self.input(name, name);
            self.slice.lines.push(format!(" {name} = {EARLIER}({now}, {past})"));
            self.slice.demands.extend(function.map(|function| (function, name)));
            self.slice.is_doubtful = true;
            self.needed.remove(name);
        }
        // It runs some time after it was defined, and what it takes from around it may have changed.
        let flow = self.flow;
        for name in self.needed.clone().into_iter().filter(|name| is_nested && flow.is_variable(name)) {
            self.slice.is_doubtful = true;
            if self.is_settled(name) {
                self.hand_over(name);
            }
        }
    }
}

/// Whether it can end a turn of the loop around it.
fn has_jump(statement: &AstStmt) -> bool {
    match statement.node {
        StmtP::Break | StmtP::Continue => true,
        StmtP::For(_) | StmtP::Def(_) => false,
        _ => tree::blocks(statement).into_iter().any(has_jump),
    }
}
