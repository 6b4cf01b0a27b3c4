//! Sizes past which a template or a value is refused, well before the sandbox would stop it.

/// Any one string, and the output of any one template.
pub const MAX_TEXT_BYTES: usize = 64 << 20;
pub const TOO_LONG: &str = "the text would be over 64 MiB";

/// A list that a function makes.
pub const MAX_LIST_ITEMS: usize = 4 << 20;

/// Maps and lists inside each other. It also ends the walk of a map that holds itself.
pub const MAX_VALUE_DEPTH: usize = 200;

/// `include`, `template`, `tpl`, blocks and parentheses inside each other, counted together.
/// A level takes up to about 1.2 KiB of the sandbox's 1 MiB of stack.
pub const MAX_CALL_DEPTH: usize = 500;

/// Blocks and parentheses inside each other in one file.
pub const MAX_SYNTAX_DEPTH: usize = 100;

/// Refuses a string of `bytes` before it is made.
pub fn check_text(bytes: usize) -> Result<(), String> {
    if bytes > MAX_TEXT_BYTES {
        return Err(TOO_LONG.into());
    }
    Ok(())
}

/// Refuses a list of `items` before it is made.
pub fn check_list(items: usize) -> Result<(), String> {
    if items > MAX_LIST_ITEMS {
        return Err(format!("the list would have over {MAX_LIST_ITEMS} items"));
    }
    Ok(())
}

/// The depth of a value's children.
pub fn deeper(depth: usize) -> Result<usize, String> {
    if depth >= MAX_VALUE_DEPTH {
        return Err(format!(
            "a value is nested more than {MAX_VALUE_DEPTH} levels deep, or contains itself"
        ));
    }
    Ok(depth + 1)
}
