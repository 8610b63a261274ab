//! The workload with no durability and next to no client cost (one thread and one socket
//! per lane, no JSON parser): the stub agent's own ceiling. Started by harness.py.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::time::Instant;

/// The text between `key` and the next of `ends`.
fn after<'a>(text: &'a str, key: &str, ends: &[char]) -> &'a str {
    text.split_once(key).expect(key).1.split(ends).next().unwrap().trim()
}

fn post(socket: &mut BufReader<TcpStream>, body: &str) -> String {
    let head = "POST / HTTP/1.1\r\nhost: 127.0.0.1\r\ncontent-type: application/json\r\na2a-version: 1.0";
    let request = format!("{head}\r\ncontent-length: {}\r\n\r\n{body}", body.len());
    socket.get_mut().write_all(request.as_bytes()).unwrap();
    let mut head = String::new();
    while socket.read_line(&mut head).unwrap() > 2 {}
    let mut reply = vec![0; after(&head, "content-length:", &['\r']).parse().unwrap()];
    socket.read_exact(&mut reply).unwrap();
    String::from_utf8(reply).unwrap()
}

/// Returns each conversation's time in milliseconds.
fn lane(name: String, port: u16, seconds: f64, start: Instant) -> Vec<f64> {
    let stream = TcpStream::connect(("127.0.0.1", port)).unwrap();
    stream.set_nodelay(true).unwrap();
    let mut socket = BufReader::new(stream);
    let mut times = Vec::new();
    while start.elapsed().as_secs_f64() < seconds {
        let began = Instant::now();
        let id = format!("{name}-{}", times.len());
        let mut task = String::new();
        for n in 0..4 {
            let reply = post(
                &mut socket,
                &format!(
                    r#"{{"jsonrpc":"2.0","id":1,"method":"SendMessage","params":{{"message":{{"messageId":"{id}-{n}","contextId":"{id}-agent{}",{task}"role":"ROLE_USER","parts":[{{"text":"Conversation {id}, turn {n}: please go ahead."}}]}},"configuration":{{"historyLength":0}}}}}}"#,
                    n / 2
                ),
            );
            let task_id = after(&reply, r#""task":{"id":""#, &['"']);
            task = if n % 2 == 0 { format!(r#""taskId":"{task_id}","#) } else { String::new() };
        }
        times.push(began.elapsed().as_secs_f64() * 1e3);
    }
    times
}

fn main() {
    let job = std::env::args().nth(1).expect("a job as JSON");
    let number = |key: &str| after(&job, &format!("\"{key}\":"), &[',', '}']).parse::<f64>().unwrap();
    let phase = |name: &str| {
        let port = number("agent_port") as u16;
        let seconds = number(name);
        let start = Instant::now();
        let lanes: Vec<_> = (0..number("concurrency") as usize)
            .map(|i| format!("{}-{i}", &name[..1]))
            .map(|name| std::thread::spawn(move || lane(name, port, seconds, start)))
            .collect();
        let times: Vec<f64> = lanes.into_iter().flat_map(|lane| lane.join().unwrap()).collect();
        (times, start.elapsed().as_secs_f64())
    };
    phase("warmup");
    println!(r#"{{"event":"begin"}}"#);
    let (mut times, seconds) = phase("seconds");
    times.sort_by(f64::total_cmp);
    let p50 = times.get(times.len() / 2).unwrap_or(&0.0) / 4.0;
    println!(r#"{{"event":"end","turns":{},"seconds":{seconds},"p50_turn_ms":{p50}}}"#, times.len() * 4);
    std::io::stdin().read_to_end(&mut Vec::new()).unwrap();
}
