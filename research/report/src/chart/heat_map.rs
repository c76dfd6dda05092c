//! Gains and losses over two parameters.

use maud::{Markup, html};
use picket_figures::display::{decimals_for, number};

use super::Tone;
use super::axes::WIDTH;

/// Past this along an axis, neighbouring values share a cell, which shows their best.
const MAX_CELLS_ACROSS: usize = 60;
const LEFT: f64 = 96.0;
const MIN_LABELLED_CELL: [f64; 2] = [56.0, 18.0];

/// Each axis is a name and its values. `cells` gives (row, column, value); the best of a cell is shown.
pub fn heat_map(
    label: &str,
    (row_name, rows): (&str, &[String]),
    (column_name, columns): (&str, &[String]),
    cells: impl IntoIterator<Item = (usize, usize, f64)>,
) -> Markup {
    let [row_step, column_step] = [rows, columns].map(|values| values.len().div_ceil(MAX_CELLS_ACROSS).max(1));
    let (down, across) = (rows.len().div_ceil(row_step), columns.len().div_ceil(column_step));
    let mut grid = vec![None; down * across];
    for cell @ (row, column, value) in cells {
        let shown: &mut Option<(usize, usize, f64)> = &mut grid[row / row_step * across + column / column_step];
        if shown.is_none_or(|(.., best)| value > best) {
            *shown = Some(cell);
        }
    }
    let shown = || grid.iter().flatten().copied();
    let extreme = shown().map(|(.., value)| value.abs()).fold(0.0, f64::max);
    let decimals = if extreme >= 1_000.0 { 0 } else { decimals_for(extreme) };
    let width = ((WIDTH - LEFT - 28.0) / across as f64).floor();
    let height = (540.0 / down as f64).floor().min(34.0);
    let bottom = 2.0 + height * down as f64;
    let corner = |row: usize, column: usize| {
        (LEFT + (column / column_step) as f64 * width, 2.0 + (row / row_step) as f64 * height)
    };
    let every = |room: f64, size: f64, step: usize| (room / size).ceil() as usize * step;
    html! {
        svg.chart viewBox={ "0 0 " (WIDTH) " " (bottom + 44.0) } role="img" aria-label=(label) {
            @for (row, column, value) in shown() {
                @let (x, y) = corner(row, column);
                @let opacity = 0.06 + 0.64 * value.abs() / extreme.max(f64::MIN_POSITIVE);
                rect.mark.(Tone::of(value).class()) x=(x) y=(y) width=(width - 1.0) height=(height - 1.0)
                    fill-opacity=(format!("{opacity:.2}")) {
                    title { (row_name) "=" (rows[row]) " " (column_name) "=" (columns[column]) ": " (number(value, decimals)) }
                }
                @if width >= MIN_LABELLED_CELL[0] && height >= MIN_LABELLED_CELL[1] {
                    text.value x=(x + width / 2.0) y=(y + height / 2.0 + 4.0) text-anchor="middle" { (number(value, decimals)) }
                }
            }
            @if let Some((row, column, _)) = shown().rev().max_by(|one, other| one.2.total_cmp(&other.2)) {
                @let (x, y) = corner(row, column);
                rect.best x=(x) y=(y) width=(width - 1.0) height=(height - 1.0) {}
            }
            @for (row, value) in rows.iter().enumerate().step_by(every(16.0, height, row_step)) {
                text x=(LEFT - 8.0) y=(corner(row, 0).1 + height / 2.0 + 4.0) text-anchor="end" { (value) }
            }
            @for (column, value) in columns.iter().enumerate().step_by(every(40.0, width, column_step)) {
                text x=(corner(0, column).0 + width / 2.0) y=(bottom + 16.0) text-anchor="middle" { (value) }
            }
            text.value x=(LEFT + width * across as f64 / 2.0) y=(bottom + 38.0) text-anchor="middle" { (column_name) }
            text.value transform={ "translate(24 " (bottom / 2.0) ") rotate(-90)" } text-anchor="middle" { (row_name) }
        }
    }
}
