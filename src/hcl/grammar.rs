//! Whether a text can be a variable's value: one expression that needs no variable and no function.
//!
//! The check refuses only what every engine refuses. It ignores types and arithmetic.

use std::iter::Peekable;

use super::Fault;
use super::literal::decode;
use super::tokens::{Kind, Token, Tokens};

/// The limit of the recursion. A deeper expression is accepted, and left to the engine.
const MAX_DEPTH: usize = 64;

const OPERATORS: [&str; 13] =
    ["||", "&&", "==", "!=", "<", "<=", ">", ">=", "+", "-", "*", "/", "%"];

pub(crate) fn check_constant(text: &str) -> Result<(), Fault> {
    let tokens = Tokens::new(text).peekable();
    let mut checker = Checker { text, tokens, lines_count: true, depth: 0, unknown: None };
    match checker.whole() {
        Err(Stop::Fault(fault)) => Err(fault),
        Err(Stop::TooDeep) => Ok(()),
        Ok(()) => checker.unknown.map_or(Ok(()), |(at, what)| Err(Fault::at(text, at, what))),
    }
}

enum Stop {
    Fault(Fault),
    TooDeep,
}

type Step = Result<(), Stop>;

struct Checker<'a> {
    text: &'a str,
    tokens: Peekable<Tokens<'a>>,
    /// Whether the end of a line ends an expression here.
    lines_count: bool,
    depth: usize,
    /// The first variable or function that the engine is sure to evaluate, as an offset and a
    /// message.
    unknown: Option<(usize, &'static str)>,
}

impl<'a> Checker<'a> {
    fn peek(&mut self) -> Option<Token<'a>> {
        if !self.lines_count {
            self.skip_lines();
        }
        self.tokens.peek().copied()
    }

    fn skip_lines(&mut self) -> bool {
        std::iter::from_fn(|| self.tokens.next_if(|token| token.kind == Kind::Newline)).count() > 0
    }

    fn take_if(&mut self, wanted: impl Fn(&Token) -> bool) -> Option<Token<'a>> {
        self.peek().filter(wanted).and_then(|_| self.tokens.next())
    }

    /// Takes a sign or a keyword.
    fn take(&mut self, text: &str) -> bool {
        self.take_if(|token| matches!(token.kind, Kind::Sign | Kind::Name) && token.text == text)
            .is_some()
    }

    fn fail(&mut self, otherwise: &'static str) -> Step {
        let token = self.peek();
        let what =
            if let Some(Kind::Invalid(what)) = token.map(|it| it.kind) { what } else { otherwise };
        let at = token.map_or(self.text.trim_end().len(), |token| token.start);
        Err(Stop::Fault(Fault::at(self.text, at, what)))
    }

    fn expect(&mut self, text: &str, otherwise: &'static str) -> Step {
        if self.take(text) { Ok(()) } else { self.fail(otherwise) }
    }

    fn expect_kind(&mut self, kind: Kind, otherwise: &'static str) -> Step {
        if self.take_if(|token| token.kind == kind).is_some() {
            Ok(())
        } else {
            self.fail(otherwise)
        }
    }

    fn inside(&mut self, lines_count: bool, part: impl FnOnce(&mut Self) -> Step) -> Step {
        let outside = std::mem::replace(&mut self.lines_count, lines_count);
        part(self).inspect(|()| self.lines_count = outside)
    }

    /// Checks the syntax of `part` but allows names in it, because it has names of its own or may
    /// never be evaluated.
    fn perhaps(&mut self, part: impl FnOnce(&mut Self) -> Step) -> Step {
        let before = self.unknown;
        part(self).inspect(|()| self.unknown = before)
    }

    fn whole(&mut self) -> Step {
        self.expression()?;
        self.skip_lines();
        if self.peek().is_some() { self.fail("more follows the first value") } else { Ok(()) }
    }

    fn expression(&mut self) -> Step {
        if self.depth == MAX_DEPTH {
            return Err(Stop::TooDeep);
        }
        self.depth += 1;
        let (before, mut may_cut_short) = (self.unknown, false);
        self.operand()?;
        while let Some(operator) = self.take_if(|token| OPERATORS.iter().any(|it| token.is(it))) {
            may_cut_short |= matches!(operator.text, "&&" | "||");
            self.operand()?;
        }
        if may_cut_short {
            self.unknown = before;
        }
        if self.take("?") {
            self.perhaps(Self::expression)?;
            self.expect(":", "a `?` has no `:`")?;
            self.perhaps(Self::expression)?;
        }
        self.depth -= 1;
        Ok(())
    }

    fn operand(&mut self) -> Step {
        while self.take("-") || self.take("!") {}
        self.term()?;
        loop {
            if self.take(".") {
                let is_step =
                    |it: &Token| matches!(it.kind, Kind::Name | Kind::Number) || it.is("*");
                if self.take_if(is_step).is_none() {
                    return self.fail("a name must follow a `.`");
                }
            } else if self.take("[") {
                self.inside(false, |it| {
                    if !it.take("*") {
                        it.perhaps(Self::expression)?;
                    }
                    it.expect("]", "a `]` is missing")
                })?;
            } else {
                return Ok(());
            }
        }
    }

    fn term(&mut self) -> Step {
        if let Some(name) = self.take_if(|token| token.kind == Kind::Name) {
            self.name_or_call(name)
        } else if self.take_if(|token| token.kind == Kind::OpenString).is_some() {
            self.inside(false, Self::template)
        } else if self.take("(") {
            self.inside(false, |it| {
                it.expression().and_then(|()| it.expect(")", "a `)` is missing"))
            })
        } else if self.take("[") {
            self.inside(false, |it| if it.take("for") { it.repetition("]") } else { it.list("]") })
        } else if self.take("{") {
            self.inside(false, |it| {
                if it.take("for") { it.repetition("}") } else { it.inside(true, Self::object) }
            })
        } else if self
            .peek()
            .is_some_and(|it| it.kind == Kind::Number && it.text.parse::<f64>().is_err())
        {
            self.fail("a number is malformed")
        } else {
            self.expect_kind(Kind::Number, "a value is missing")
        }
    }

    fn name_or_call(&mut self, name: Token) -> Step {
        while self.take("::") {
            self.expect_kind(Kind::Name, "a name must follow `::`")?;
        }
        if self.take("(") {
            self.unknown.get_or_insert((name.start, "a value cannot call a function"));
            return self.inside(false, |it| it.list(")"));
        }
        if !matches!(name.text, "true" | "false" | "null") {
            self.unknown.get_or_insert((name.start, "a word without quotes would name a variable"));
        }
        Ok(())
    }

    fn list(&mut self, closer: &str) -> Step {
        while !self.take(closer) {
            self.expression()?;
            if (closer == ")" && self.take("...")) || !self.take(",") {
                return self.expect(closer, "a comma is missing");
            }
        }
        Ok(())
    }

    fn object(&mut self) -> Step {
        loop {
            self.skip_lines();
            if self.take("}") {
                return Ok(());
            }
            // As a key, a bare word is a string and not a variable.
            if self.peek().is_some_and(|token| token.kind == Kind::Name) {
                self.perhaps(Self::expression)?;
            } else {
                self.expression()?;
            }
            if !self.take(":") {
                self.expect("=", "a `=` must follow a key")?;
            }
            self.expression()?;
            if !self.take(",") && !self.skip_lines() {
                return self.expect("}", "a comma or a new line is missing");
            }
        }
    }

    /// Reads what follows `for`, up to the end of the collection.
    fn loop_head(&mut self) -> Step {
        self.expect_kind(Kind::Name, "a name must follow `for`")?;
        if self.take(",") {
            self.expect_kind(Kind::Name, "a name must follow `for`")?;
        }
        self.expect("in", "a `for` has no `in`")?;
        self.expression()
    }

    fn repetition(&mut self, closer: &str) -> Step {
        self.loop_head()?;
        self.expect(":", "a `for` has no `:`")?;
        self.perhaps(|it| {
            it.expression()?;
            if closer == "}" {
                it.expect("=>", "a `for` in braces has no `=>`")?;
                it.expression()?;
                it.take("...");
            }
            if it.take("if") { it.expression() } else { Ok(()) }
        })?;
        self.expect(closer, "more follows a `for`")
    }

    fn template(&mut self) -> Step {
        // The keywords that must end the open directives.
        let mut open = Vec::new();
        loop {
            let before = self.unknown;
            let is_conditional = !open.is_empty();
            match self.take_if(|token| token.kind == Kind::OpenSequence) {
                Some(token) if token.text.starts_with('$') => self.expression()?,
                Some(_) => self.directive(&mut open)?,
                None if self.take_if(|token| decode(token).is_some()).is_some() => continue,
                None if self.peek().is_some_and(|token| token.kind == Kind::QuotedText) => {
                    return self.fail("a `\\` begins no escape; write `\\\\` for the sign itself");
                }
                None if is_conditional => return self.fail("a `%{…}` is not ended"),
                None => return self.expect_kind(Kind::CloseString, "a string is not closed"),
            }
            self.expect_kind(Kind::CloseSequence, "a `}` is missing")?;
            if is_conditional {
                self.unknown = before;
            }
        }
    }

    fn directive(&mut self, open: &mut Vec<&'static str>) -> Step {
        if self.take("if") {
            open.push("endif");
            self.expression()
        } else if self.take("for") {
            open.push("endfor");
            self.loop_head()
        } else if (open.last() == Some(&"endif") && self.take("else"))
            || open.pop().is_some_and(|end| self.take(end))
        {
            Ok(())
        } else {
            self.fail("a `%{` begins no directive that can stand there; write `%%{` for the signs")
        }
    }
}
