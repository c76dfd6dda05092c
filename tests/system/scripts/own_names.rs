//! A script may give an indicator's name a meaning of its own.

use super::rig::{Rig, on_bar, printed, sample};

#[test]
fn a_script_runs_as_it_does_under_any_other_name() {
    let mut rig = Rig::new(&sample()[..150]);
    for (top, body) in [
        ("def NAME(n):\n    return sma(n)", "print(crossed_above(ctx.bar.close, NAME(3)))"),
        ("NAME = 1250", "ctx.state['x'] = NAME\nprint(crossed_above(sma(2), ctx.state['x']))"),
        ("", "NAME = 1250\nctx.state['x'] = NAME\nprint(crossed_above(sma(2), ctx.state['x']))"),
        ("", "NAME = sma(3) * 1.001\nprint(crossed_above(sma(2), NAME))"),
        ("", "NAME = 1240\nfor i in range(2):\n    print(crossed_above(sma(2), NAME))\n    NAME += 10"),
        ("", "for i in range(2):\n    if ctx.bar.number * i > 0: print(max(NAME, 1))\n    NAME = 3"),
        (
            "def level():\n    NAME = 1250\n    return NAME",
            "ctx.state['x'] = level()\nprint(crossed_above(sma(2), ctx.state['x']))",
        ),
        ("def cross(NAME):\n    return crossed_above(NAME, 1250)", "print(cross(sma(2)))"),
        // Outside of the comprehension it is still the indicator.
        ("", "x = [NAME for NAME in [1]]\nprint(crossed_above(supertrend()[0], 1250))"),
    ] {
        let mut says = |name| printed(&rig.play(&format!("{top}\n{}", on_bar(body)).replace("NAME", name)));
        let expected = says("mine");
        assert!(expected.iter().any(|line| !line.ends_with("False")), "{body}");
        for name in ["supertrend", "beta"] {
            assert_eq!(says(name), expected, "{name} in\n{top}\n{body}");
        }
    }
}
