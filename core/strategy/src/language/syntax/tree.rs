//! Small questions about the syntax tree.

use std::collections::BTreeSet;

use starlark::syntax::ast::{
    AssignTargetP, AstAssignTarget, AstExpr, AstLiteral, AstNoPayload, AstParameter, AstStmt, CallArgsP, ClauseP,
    ExprP, ForClauseP, StmtP,
};

pub type Names<'a> = BTreeSet<&'a str>;
pub type Arguments = CallArgsP<AstNoPayload>;

pub const CROSSINGS: [&str; 2] = ["crossed_above", "crossed_below"];
pub const MUTATORS: [&str; 9] =
    ["append", "clear", "extend", "insert", "pop", "popitem", "remove", "setdefault", "update"];

/// The statements of a block, without the lists that the parser groups them in.
pub fn statements(block: &AstStmt) -> Vec<&AstStmt> {
    match &block.node {
        StmtP::Statements(inner) => inner.iter().flat_map(statements).collect(),
        _ => vec![block],
    }
}

/// The expressions of a statement, without those of the blocks in it.
pub fn own_expressions(statement: &AstStmt) -> Vec<&AstExpr> {
    let mut found = Vec::new();
    match &statement.node {
        StmtP::If(condition, _) | StmtP::IfElse(condition, _) => found.push(condition),
        StmtP::For(each) => found.push(&each.over),
        StmtP::Def(def) => def.params.iter().for_each(|param| param.visit_expr(|default| found.push(default))),
        StmtP::Statements(_) => {}
        simple => simple.visit_expr(|expression| found.push(expression)),
    }
    found
}

/// The blocks of an `if`, a `for` or a `def`.
pub fn blocks(statement: &AstStmt) -> Vec<&AstStmt> {
    let mut found = Vec::new();
    statement.visit_stmt(|block| found.push(block));
    found
}

/// The expression and all those inside it.
pub fn each_expression<'a>(expression: &'a AstExpr, visit: &mut impl FnMut(&'a AstExpr)) {
    visit(expression);
    expression.visit_expr(|inner| each_expression(inner, visit));
}

pub fn identifier(expression: &AstExpr) -> Option<&str> {
    if let ExprP::Identifier(name) = &expression.node { Some(&name.ident) } else { None }
}

pub fn text_literal(expression: &AstExpr) -> Option<&str> {
    if let ExprP::Literal(AstLiteral::String(text)) = &expression.node { Some(text) } else { None }
}

pub fn bound_names(target: &AstAssignTarget) -> Names<'_> {
    let mut names = Names::new();
    target.visit_lvalue(|name| _ = names.insert(&name.ident));
    names
}

pub fn parameter_names(parameters: &[AstParameter]) -> impl Iterator<Item = &str> {
    parameters.iter().filter_map(|parameter| Some(parameter.ident()?.ident.as_str()))
}

pub enum Clause<'a> {
    For(&'a ForClauseP<AstNoPayload>),
    If(&'a AstExpr),
}

/// A comprehension's clauses, and what it makes of each item.
pub fn comprehension(expression: &AstExpr) -> Option<(Vec<Clause<'_>>, Vec<&AstExpr>)> {
    let (first, rest, made) = match &expression.node {
        ExprP::ListComprehension(item, first, rest) => (first, rest, vec![&**item]),
        ExprP::DictComprehension(entry, first, rest) => (first, rest, vec![&entry.0, &entry.1]),
        _ => return None,
    };
    let rest = rest.iter().map(|clause| match clause {
        ClauseP::For(each) => Clause::For(each),
        ClauseP::If(condition) => Clause::If(condition),
    });
    Some((std::iter::once(Clause::For(first)).chain(rest).collect(), made))
}

/// The names that an expression takes from around it.
pub fn free_names(expression: &AstExpr) -> Names<'_> {
    let mut names: Names<'_> = identifier(expression).into_iter().collect();
    if let Some((clauses, made)) = comprehension(expression) {
        names.extend(made.into_iter().flat_map(free_names));
        for clause in clauses.into_iter().rev() {
            match clause {
                Clause::If(condition) => names.extend(free_names(condition)),
                Clause::For(each) => names = &(&names - &bound_names(&each.var)) | &free_names(&each.over),
            }
        }
    } else if let ExprP::Lambda(lambda) = &expression.node {
        names = &free_names(&lambda.body) - &parameter_names(&lambda.params).collect();
        lambda.params.iter().for_each(|param| param.visit_expr(|default| names.extend(free_names(default))));
    } else {
        expression.visit_expr(|inner| names.extend(free_names(inner)));
    }
    names
}

/// The variables and functions that a block defines, without those of the functions in it.
pub fn defined_names(block: &AstStmt) -> Names<'_> {
    if let StmtP::Def(def) = &block.node {
        return Names::from([def.name.ident.as_str()]);
    }
    let own = assignment_target(block).into_iter().flat_map(bound_names);
    own.chain(blocks(block).into_iter().flat_map(defined_names)).collect()
}

/// The names that a statement and its blocks take from around it.
pub fn outer_names(statement: &AstStmt) -> Names<'_> {
    let mut names: Names<'_> = blocks(statement).into_iter().flat_map(outer_names).collect();
    if let StmtP::Def(def) = &statement.node {
        names = &(&names - &defined_names(&def.body)) - &parameter_names(&def.params).collect();
    }
    names.extend(own_expressions(statement).into_iter().flat_map(free_names));
    names
}

/// What an item, a field or a method's result was taken from.
pub fn container(expression: &AstExpr) -> Option<&AstExpr> {
    match &expression.node {
        ExprP::Index(parts) => Some(&parts.0),
        ExprP::Dot(object, _) => Some(object),
        ExprP::Call(callee, _) => method(callee).map(|(object, _)| object),
        _ => None,
    }
}

pub fn method(callee: &AstExpr) -> Option<(&AstExpr, &str)> {
    if let ExprP::Dot(object, name) = &callee.node { Some((object, name)) } else { None }
}

/// A list or a dict that is changed in place.
pub struct Mutation<'a> {
    pub object: &'a AstExpr,
    /// The index that is assigned to, or the first argument of the method.
    pub key: Option<&'a AstExpr>,
    pub method: Option<&'a str>,
}

pub fn assignment_target(statement: &AstStmt) -> Option<&AstAssignTarget> {
    match &statement.node {
        StmtP::Assign(assign) => Some(&assign.lhs),
        StmtP::AssignModify(target, ..) => Some(target),
        StmtP::For(each) => Some(&each.var),
        _ => None,
    }
}

/// Those of the statement itself, without the blocks in it.
pub fn mutations(statement: &AstStmt) -> Vec<Mutation<'_>> {
    let (mut found, mut targets) = (Vec::new(), Vec::from_iter(assignment_target(statement)));
    while let Some(target) = targets.pop() {
        match &target.node {
            AssignTargetP::Tuple(parts) => targets.extend(parts),
            AssignTargetP::Index(parts) => found.push(Mutation { object: &parts.0, key: Some(&parts.1), method: None }),
            _ => {}
        }
    }
    for expression in own_expressions(statement) {
        each_expression(expression, &mut |inner| {
            if let ExprP::Call(callee, arguments) = &inner.node
                && let Some((object, name)) = method(callee).filter(|(_, name)| MUTATORS.contains(name))
            {
                found.push(Mutation {
                    object,
                    key: arguments.args.first().map(|first| first.expr()),
                    method: Some(name),
                });
            }
        });
    }
    found
}

/// The statement and all those in its blocks, those of nested functions too.
pub fn each_statement<'a>(statement: &'a AstStmt, visit: &mut impl FnMut(&'a AstStmt)) {
    visit(statement);
    statement.visit_stmt(|inner| each_statement(inner, visit));
}

/// Whether the script could ask any value for a field of one of these names.
pub fn may_take_field(script: &AstStmt, names: &[&str]) -> bool {
    let mut found = false;
    each_statement(script, &mut |statement| {
        for expression in own_expressions(statement) {
            each_expression(expression, &mut |part| {
                found |= match &part.node {
                    ExprP::Dot(_, field) => names.contains(&field.as_str()),
                    _ => matches!(identifier(part), Some("getattr" | "hasattr")),
                };
            });
        }
    });
    found
}
