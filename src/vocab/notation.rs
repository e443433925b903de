//! The bytes behind each token's name. The library's decoders give text, which loses the parts of a character.

/// How the names of a vocabulary stand for bytes.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Notation {
    /// A character for each byte.
    #[default]
    ByteLevel,
    /// Text with `▁` for a space, or one byte as in `<0x0A>`.
    SentencePiece,
    /// A word, or after `##` the rest of one.
    WordPiece,
}

impl Notation {
    /// Appends the bytes of a token.
    pub(super) fn write(self, name: &str, is_added: bool, bytes: &mut Vec<u8>) {
        match self {
            Self::ByteLevel | Self::WordPiece if is_added => bytes.extend_from_slice(name.as_bytes()),
            Self::ByteLevel => {
                for character in name.chars() {
                    if let Some(&Some(byte)) = BYTE_OF_CHARACTER.get(character as usize) {
                        bytes.push(byte);
                    }
                }
            }
            Self::SentencePiece => match named_byte(name) {
                Some(byte) => bytes.push(byte),
                None => bytes.extend_from_slice(name.replace('▁', " ").as_bytes()),
            },
            Self::WordPiece => {
                let rest = name.strip_prefix("##");
                bytes.extend(rest.is_none().then_some(b' '));
                bytes.extend_from_slice(rest.unwrap_or(name).as_bytes());
            }
        }
    }
}

/// A text as a byte-level vocabulary writes it.
pub(super) fn byte_level(text: &str) -> String {
    text.bytes().filter_map(|byte| char::from_u32(CHARACTER_OF_BYTE[usize::from(byte)].into())).collect()
}

/// Printable bytes stand for themselves, and the 68 others, in order, are the characters from U+0100.
const CHARACTER_OF_BYTE: [u16; 256] = {
    let mut table = [0; 256];
    let (mut byte, mut spare) = (0, 256);
    while byte < 256 {
        if matches!(byte as u8, b'!'..=b'~' | 0xA1..=0xAC | 0xAE..) {
            table[byte] = byte as u16;
        } else {
            table[byte] = spare;
            spare += 1;
        }
        byte += 1;
    }
    table
};

static BYTE_OF_CHARACTER: [Option<u8>; 256 + 68] = {
    let (mut table, mut byte) = ([None; 256 + 68], 0);
    while byte < 256 {
        table[CHARACTER_OF_BYTE[byte] as usize] = Some(byte as u8);
        byte += 1;
    }
    table
};

fn named_byte(name: &str) -> Option<u8> {
    let digits = name.strip_prefix("<0x")?.strip_suffix('>').filter(|digits| digits.len() == 2)?;
    u8::from_str_radix(digits, 16).ok()
}
