//! Which variables name a symbol. A crossing asks about that symbol's earlier bars, and not about the
//! symbol that the same lines would have chosen then.

use std::collections::{BTreeMap, BTreeSet};

use starlark::syntax::ast::{AstStmt, ExprP, StmtP};

use super::tree;

/// The script's functions, each with the places and names of its parameters that name a symbol.
#[derive(Default, PartialEq)]
pub struct SymbolParameters(BTreeMap<String, Vec<(usize, String)>>);

impl SymbolParameters {
    pub fn of(script: &AstStmt) -> Self {
        let mut known = Self::default();
        // Each turn goes one caller further.
        loop {
            let mut next = Self::default();
            tree::each_statement(script, &mut |statement| {
                let StmtP::Def(def) = &statement.node else { return };
                let names = known.variables(statement);
                let parameters = tree::parameter_names(&def.params).map(String::from).enumerate();
                next.0
                    .entry(def.name.ident.clone())
                    .or_default()
                    .extend(parameters.filter(|(_, it)| names.contains(it)));
            });
            if next == known {
                return known;
            }
            known = next;
        }
    }

    /// Those that a statement, with its blocks, gives as a symbol or takes one from.
    pub fn variables(&self, statement: &AstStmt) -> BTreeSet<String> {
        let mut names = BTreeSet::new();
        tree::each_statement(statement, &mut |inner| {
            for expression in tree::own_expressions(inner) {
                tree::each_expression(expression, &mut |part| {
                    let ExprP::Call(callee, arguments) = &part.node else { return };
                    let own = tree::identifier(callee).and_then(|name| self.0.get(name)).map_or(&[][..], Vec::as_slice);
                    for (place, argument) in arguments.args.iter().enumerate() {
                        let is_symbol = match argument.name() {
                            Some(given) => given == "symbol" || own.iter().any(|(_, name)| name == given),
                            None => own.iter().any(|(at, _)| *at == place),
                        };
                        let root = std::iter::successors(Some(argument.expr()), |part| tree::container(part)).last();
                        names.extend(root.filter(|_| is_symbol).and_then(tree::identifier).map(String::from));
                    }
                });
            }
        });
        names
    }
}
