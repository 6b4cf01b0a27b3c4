//! Patterns for file names, in time that is the product of the two lengths at worst.

/// `{a,b}` multiplies a pattern.
const MAX_ALTERNATIVES: usize = 1000;

type Alternatives = Vec<Vec<Token>>;

pub struct Glob {
    alternatives: Alternatives,
}

#[derive(Clone)]
enum Token {
    Literal(char),
    One,
    Class {
        negated: bool,
        ranges: Vec<(char, char)>,
    },
    Run {
        crosses_slashes: bool,
    },
}

impl Glob {
    /// As in `.helmignore`: `*`, `?`, `[a-z]` and `[^a-z]`.
    pub fn simple(pattern: &str) -> Option<Self> {
        Self::parse(pattern, false)
    }

    /// As in `.Files.Glob`: also `**` and `{a,b}`, and `[!a-z]` negates.
    pub fn extended(pattern: &str) -> Option<Self> {
        Self::parse(pattern, true)
    }

    fn parse(pattern: &str, extended: bool) -> Option<Self> {
        // For each open brace: what came before it, and its finished branches.
        let mut open: Vec<(Alternatives, Alternatives)> = Vec::new();
        let mut current = vec![Vec::new()];
        let mut characters = pattern.chars().peekable();
        while let Some(character) = characters.next() {
            let token = match character {
                '{' if extended => {
                    open.push((
                        std::mem::replace(&mut current, vec![Vec::new()]),
                        Vec::new(),
                    ));
                    continue;
                }
                ',' if !open.is_empty() => {
                    open.last_mut()?
                        .1
                        .append(&mut std::mem::replace(&mut current, vec![Vec::new()]));
                    continue;
                }
                '}' if !open.is_empty() => {
                    let (heads, mut tails) = open.pop()?;
                    tails.append(&mut current);
                    (heads.len() * tails.len() <= MAX_ALTERNATIVES).then_some(())?;
                    for head in &heads {
                        current.extend(
                            tails
                                .iter()
                                .map(|tail| [head.clone(), tail.clone()].concat()),
                        );
                    }
                    continue;
                }
                '*' => Token::Run {
                    crosses_slashes: extended && characters.next_if_eq(&'*').is_some(),
                },
                '?' => Token::One,
                '\\' => Token::Literal(characters.next()?),
                '[' => class(&mut characters, if extended { '!' } else { '^' })?,
                literal => Token::Literal(literal),
            };
            current
                .iter_mut()
                .for_each(|tokens| tokens.push(token.clone()));
        }
        open.is_empty().then_some(Self {
            alternatives: current,
        })
    }

    pub fn matches(&self, name: &str) -> bool {
        self.alternatives.iter().any(|tokens| matches(tokens, name))
    }
}

fn class(characters: &mut std::iter::Peekable<std::str::Chars>, negation: char) -> Option<Token> {
    let (negated, mut ranges) = (characters.next_if_eq(&negation).is_some(), Vec::new());
    while characters.next_if_eq(&']').is_none() {
        characters.next_if_eq(&'\\');
        let low = characters.next()?;
        let high = if characters.next_if_eq(&'-').is_some() {
            characters.next()?
        } else {
            low
        };
        ranges.push((low, high));
    }
    (!ranges.is_empty()).then_some(Token::Class { negated, ranges })
}

fn matches(tokens: &[Token], name: &str) -> bool {
    let differs = |token: Option<&Token>, found| matches!(token, Some(&Token::Literal(wanted)) if Some(wanted) != found);
    if differs(tokens.first(), name.chars().next())
        || differs(tokens.last(), name.chars().next_back())
    {
        return false;
    }
    let name: Vec<char> = name.chars().collect();
    // Whether the tokens so far can cover the first so many characters.
    let mut covered = vec![false; name.len() + 1];
    covered[0] = true;
    for token in tokens {
        if let &Token::Run { crosses_slashes } = token {
            for (index, &character) in name.iter().enumerate() {
                covered[index + 1] |= covered[index] && (crosses_slashes || character != '/');
            }
            continue;
        }
        for (index, &character) in name.iter().enumerate().rev() {
            covered[index + 1] = covered[index]
                && match token {
                    Token::Literal(literal) => *literal == character,
                    Token::Class { negated, ranges } => {
                        ranges
                            .iter()
                            .any(|&(low, high)| (low..=high).contains(&character))
                            != *negated
                    }
                    _ => character != '/',
                };
        }
        covered[0] = false;
    }
    covered[name.len()]
}
