//! Takes a JSON value without reading it into a type: to pass over it, or to keep it as text.

use super::fault::{Fault, Result};
use super::lexer::Lexer;
use super::number;
use crate::error::Reason;
use crate::limits;

pub(super) fn too_deep() -> Fault {
    Fault::new(Reason::TooLarge, format!("it is nested more than {} deep", limits::NESTING))
}

impl<'a> Lexer<'a> {
    /// Passes over all the values that are left.
    pub fn skip_to_end(&mut self) -> Result<()> {
        while !self.is_at_end() {
            self.skip(0)?;
        }
        Ok(())
    }

    /// Passes over a value at this depth. Only its structure must be sound: its strings may hold anything.
    pub fn skip(&mut self, depth: usize) -> Result<()> {
        self.walk(depth, &mut None).map(drop)
    }

    /// Appends a value as valid JSON with no white space. Says whether it holds anything but nulls and brackets.
    pub fn copy(&mut self, depth: usize, out: &mut Vec<u8>) -> Result<bool> {
        self.walk(depth, &mut Some(out))
    }

    fn walk(&mut self, depth: usize, out: &mut Option<&mut Vec<u8>>) -> Result<bool> {
        let close = match self.peek() {
            b'{' => b'}',
            b'[' => b']',
            _ => return self.scalar(out),
        };
        if depth >= limits::NESTING {
            return Err(too_deep());
        }
        put(out, &self.rest()[..1]);
        self.at += 1;
        let (mut more, mut has_value) = (!self.eat(close), false);
        while more {
            if close == b'}' {
                let key = self.quoted("a key", out.is_some())?;
                self.expect(b':', "`:`")?;
                put(out, key.as_bytes());
                put(out, b":");
            }
            has_value |= self.walk(depth + 1, out)?;
            more = self.has_more(close)?;
            put(out, if more { b"," } else { b"" });
        }
        put(out, &[close]);
        Ok(has_value)
    }

    fn scalar(&mut self, out: &mut Option<&mut Vec<u8>>) -> Result<bool> {
        if self.peek() == b'"' {
            let text = self.quoted("a value", out.is_some())?;
            put(out, text.as_bytes());
            return Ok(true);
        }
        if let Some(word) = ["null", "true", "false"].into_iter().find(|word| self.eat_text(word.as_bytes())) {
            put(out, word.as_bytes());
            return Ok(word != "null");
        }
        let text = self.number("a value")?;
        match text {
            // Python writes these bare, and JSON has no word for them.
            "NaN" | "Infinity" | "-Infinity" => put(out, format!("\"{text}\"").as_bytes()),
            _ if out.is_none() => number::check(text)?,
            _ if number::is_json(text) => put(out, text.as_bytes()),
            _ => return Err(Fault::value(text, "is not a number as JSON writes one")),
        }
        Ok(true)
    }

    /// A string as it is written, with its quotes. Half a surrogate pair is valid JSON, so it passes even `is_checked`.
    pub fn quoted(&mut self, wanted: &str, is_checked: bool) -> Result<&'a str> {
        self.expect(b'"', wanted)?;
        let start = self.at - 1;
        while !self.plain_run().1 {
            self.at += match self.rest() {
                [] | [b'\\'] => return Err(Fault::new(Reason::Truncated, "the message ends inside a string")),
                [b'\\', b'"' | b'\\' | b'/' | b'n' | b'r' | b't' | b'b' | b'f', ..] => 2,
                [b'\\', b'u', digits @ ..]
                    if digits.get(..4).is_some_and(|it| it.iter().all(u8::is_ascii_hexdigit)) =>
                {
                    6
                }
                _ if !is_checked => 1,
                [b'\\', ..] => return Err(Fault::malformed(format!("unknown escape at byte {}", self.at))),
                _ => return Err(Fault::malformed(format!("unescaped control character at byte {}", self.at))),
            };
        }
        Ok(self.since(start))
    }
}

fn put(out: &mut Option<&mut Vec<u8>>, text: &[u8]) {
    if let Some(out) = out {
        out.extend_from_slice(text);
    }
}
