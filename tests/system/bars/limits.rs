//! A line that never ends is refused before much of it is read.

use std::io::{self, Read, Write};

use flate2::Compression;
use flate2::read::GzEncoder;
use picket_bar_files::{Error, MAX_LINE_BYTES, ReadOptions, read};
use tokio::process::Command;

use crate::support::*;

const HEADER: &str = "date,open,high,low,close,note\r\n";
const ROW: &str = "2024-05-30,1,2,1,2,";
const CANDLE: &str = "[1717027200000,1,2,1,2,7]";

/// `start`, and then `filler` again and again. It fails the test long before the limit on a file.
fn endless(start: &[u8], filler: &[u8]) -> impl Read + use<> {
    struct TooFar;
    impl Read for TooFar {
        fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
            panic!("the reader went on");
        }
    }
    io::Cursor::new([start, &filler.repeat(3 * MAX_LINE_BYTES / filler.len())].concat()).chain(TooFar)
}

fn long_line(input: impl Read) -> u64 {
    match read(input, &ReadOptions::default()) {
        Err(Error::LongLine { line }) => line,
        other => panic!("{other:?}"),
    }
}

#[test]
fn in_every_format_of_text_and_inside_gzip() {
    let cases: [(Vec<u8>, &[u8], u64); 8] = [
        (vec![], b"\0", 1),
        (format!("{HEADER}{ROW}\r\n").into(), b"1,", 3),
        (format!("\u{feff}{HEADER}").into(), b" ", 2),
        (b"\xff\xfea\0\n\0".into(), b"1\0", 2),
        (format!("[{CANDLE},[").into(), b"1,", 2),
        (format!("[{CANDLE},[").into(), b"1,\n", 2),
        (br#"[{"date": ""#.into(), b"a", 1),
        (format!("[{CANDLE}]").into(), b" ", 2),
    ];
    for (start, filler, line) in cases {
        assert_eq!(long_line(endless(&start, filler)), line);
        assert_eq!(long_line(GzEncoder::new(endless(&start, filler), Compression::none())), line);
    }
}

#[test]
fn the_longest_line_loads_and_so_does_json_on_one_longer_line() {
    let with_note = |bytes| format!("{HEADER}{ROW}{}\n2024-05-31,1,2,1,2,\n", "a".repeat(bytes - ROW.len()));
    assert_eq!(super::check(&with_note(MAX_LINE_BYTES)).rows, 2);
    assert_eq!(long_line(with_note(MAX_LINE_BYTES + 1).as_bytes()), 2);

    let note = "a".repeat(MAX_LINE_BYTES / 20);
    let candle = |day| format!(r#"{{"date":"2024-05-{day:02}","open":1,"high":2,"low":1,"close":2,"note":"{note}"}}"#);
    assert_eq!(super::check(&format!("[{}]", (1..=30).map(candle).collect::<Vec<_>>().join(","))).rows, 30);
}

#[tokio::test]
async fn the_command_needs_little_memory_for_an_archive_a_pipe_or_a_list_of_symbols() {
    const MEMORY_MIB: usize = 128;
    let folder = Folder::new();
    folder.file("good.csv", &Bars::walk("S", 1, 3).csv());
    let mut archive = zip::ZipWriter::new(std::fs::File::create(folder.0.path().join("bars.zip")).unwrap());
    let stored = zip::write::SimpleFileOptions::default().compression_method(zip::CompressionMethod::Stored);
    archive.start_file("bars.csv", stored).unwrap();
    let mebibyte = vec![b'1'; 1 << 20];
    (0..MEMORY_MIB).for_each(|_| archive.write_all(&mebibyte).unwrap());
    archive.finish().unwrap();

    folder.file("idle.star", "def on_bar(ctx):\n    pass\n");
    // A backtest's sandbox reserves a large stack.
    for (memory_mib, arguments, expected) in [
        (MEMORY_MIB, "bars check bars.zip", "line 1 is longer than 4 MiB"),
        (MEMORY_MIB, "bars check - </dev/zero", "line 1 is longer than 4 MiB"),
        (1_024, "backtest idle.star --bars good.csv --bars - </dev/zero", "line 1 is longer than 4 MiB"),
        (1_024, "backtest idle.star --bars good.csv --symbols @/dev/zero", "larger than 4 MiB"),
    ] {
        let script = format!("ulimit -d {} && exec \"$0\" {arguments}", memory_mib << 10);
        let mut command = Command::new("sh");
        command.args(["-c", &script, PICKET]).env("TOKIO_WORKER_THREADS", "1").current_dir(&folder.0);
        let message = String::from_utf8(in_time(arguments, command.output()).await.unwrap().stderr).unwrap();
        assert!(message.contains(expected), "{arguments}: {message}");
    }
}
