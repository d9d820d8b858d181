//! Latency against the queue's depth, as SVG. Both axes are logarithmic.

use std::fmt::Write;
use std::ops::Range;

use crate::figures::Latency;
use crate::queue::{Latencies, MEASURES};

const COLOURS: [&str; 3] = ["#0072b2", "#009e73", "#d55e00"];
const LEFT: f64 = 70.0;
const RIGHT: f64 = 560.0;
const TOP: f64 = 45.0;
const BOTTOM: f64 = 310.0;

pub fn draw(nodes: usize, curve: &[(usize, Latencies)]) -> String {
    let depths = span(curve.iter().map(|(depth, _)| *depth as f64));
    let times = span(curve.iter().flat_map(|(_, all)| all).flat_map(|it| [it.median, it.p99]));
    let decades = times.start.floor()..times.end.floor() + 1.0;
    let x = |depth: usize| LEFT + (RIGHT - LEFT) * fraction(&depths, depth as f64);
    let y = |time: f64| BOTTOM - (BOTTOM - TOP) * fraction(&decades, time);

    let mut svg = String::from(
        "<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 760 365' font-family='sans-serif' font-size='13'>\n\
         <rect width='760' height='365' fill='white'/>\n",
    );
    let middle = (LEFT + RIGHT) / 2.0;
    text(&mut svg, (middle, 25.0), "middle", &format!("Latency with {} nodes", grouped(nodes)));
    text(&mut svg, (middle, BOTTOM + 42.0), "middle", "Waiting jobs");
    for time in (decades.start as i32..=decades.end as i32).map(|power| 10f64.powi(power)) {
        line(&mut svg, [(LEFT, y(time)), (RIGHT, y(time))], "stroke='#ddd'");
        text(&mut svg, (LEFT - 8.0, y(time) + 4.0), "end", &format!("{time} ms"));
    }
    for &(depth, _) in curve {
        line(&mut svg, [(x(depth), TOP), (x(depth), BOTTOM)], "stroke='#ddd'");
        text(&mut svg, (x(depth), BOTTOM + 20.0), "middle", &grouped(depth));
    }
    let mut row = TOP;
    for (measure, (name, colour)) in MEASURES.iter().zip(COLOURS).enumerate() {
        let p99: fn(Latency) -> f64 = |it| it.p99;
        for (percentile, dashes, pick) in [("p99", "5 4", p99), ("median", "none", |it| it.median)] {
            let style = format!("stroke='{colour}' stroke-width='2' stroke-dasharray='{dashes}'");
            line(&mut svg, curve.iter().map(|(depth, all)| (x(*depth), y(pick(all[measure])))), &style);
            row += 22.0;
            line(&mut svg, [(RIGHT + 15.0, row), (RIGHT + 40.0, row)], &style);
            text(&mut svg, (RIGHT + 46.0, row + 4.0), "start", &format!("{name}, {percentile}"));
        }
    }
    svg + "</svg>\n"
}

/// From the logarithm of the least to that of the greatest.
fn span(values: impl Iterator<Item = f64>) -> Range<f64> {
    values.map(f64::log10).fold(f64::MAX..f64::MIN, |span, it| span.start.min(it)..span.end.max(it))
}

fn fraction(span: &Range<f64>, value: f64) -> f64 {
    (value.log10() - span.start) / (span.end - span.start)
}

fn line(svg: &mut String, points: impl IntoIterator<Item = (f64, f64)>, style: &str) {
    let points = Vec::from_iter(points.into_iter().map(|(x, y)| format!("{x:.1},{y:.1}"))).join(" ");
    writeln!(svg, "<polyline points='{points}' fill='none' {style}/>").unwrap();
}

fn text(svg: &mut String, (x, y): (f64, f64), anchor: &str, words: &str) {
    writeln!(svg, "<text x='{x:.1}' y='{y:.1}' text-anchor='{anchor}'>{words}</text>").unwrap();
}

fn grouped(number: usize) -> String {
    if number < 1000 {
        number.to_string()
    } else {
        format!("{},{:03}", grouped(number / 1000), number % 1000)
    }
}
