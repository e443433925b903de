//! The values of `format` that are enforced.

const LEAP_YEAR: &str = r"(\d\d(0[48]|[2468][048]|[13579][26])|([02468][048]|[13579][26])00)";
const MONTH_AND_DAY: &str = r"((0[1-9]|1[0-2])-(0[1-9]|1\d|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)";
const TIME: &str = r"([01]\d|2[0-3]):[0-5]\d:[0-5]\d(\.\d+)?([Zz]|[+-]([01]\d|2[0-3]):[0-5]\d)";
const DURATION_TIME: &str = r"T(\d+H(\d+M)?(\d+S)?|\d+M(\d+S)?|\d+S)";
const OCTET: &str = r"(25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d)";
const HEX: &str = "[0-9A-Fa-f]";
const LABEL: &str = "[A-Za-z0-9]([A-Za-z0-9-]*[A-Za-z0-9])?";
const EMAIL_WORD: &str = r"[\w!#$%&'*+/=?^`{|}~-]+";
/// A character of a URI that is not a delimiter.
const URI_PLAIN: &str = r"[\w.~!$&'()*+,;=-]|%[0-9A-Fa-f]{2}";

/// A regular expression for the whole of a string in this format.
pub fn pattern(format: &str) -> Option<String> {
    let date = format!(r"(\d{{4}}-{MONTH_AND_DAY}|{LEAP_YEAR}-02-29)");
    let ipv4 = format!(r"({OCTET}\.){{3}}{OCTET}");
    let uuid = |version: &str, variant: &str| {
        format!("{HEX}{{8}}-{HEX}{{4}}-{version}{HEX}{{3}}-{variant}{HEX}{{3}}-{HEX}{{12}}")
    };
    let body = match format {
        "date" => date,
        "time" => TIME.into(),
        "date-time" => format!("{date}[Tt]{TIME}"),
        "duration" => format!(r"P((\d+Y(\d+M)?(\d+D)?|\d+M(\d+D)?|\d+D)({DURATION_TIME})?|{DURATION_TIME}|\d+W)"),
        "email" => format!(r"{EMAIL_WORD}(\.{EMAIL_WORD})*@({LABEL}\.)+{LABEL}"),
        "hostname" => {
            let label = LABEL.replace('*', "{0,61}");
            format!(r"(?=.{{1,253}}$){label}(\.{label})*")
        }
        "ipv4" => ipv4,
        "ipv6" => ipv6(&ipv4),
        "uri" => uri(&ipv4),
        "uuid" => uuid(HEX, HEX),
        "base64" | "byte" => "([A-Za-z0-9+/]{4})*([A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?".into(),
        // The rest are Pydantic's.
        "uuid1" | "uuid3" | "uuid4" | "uuid5" | "uuid6" | "uuid7" | "uuid8" => uuid(&format[4..], "[89ABab]"),
        "ipvanyaddress" => format!("{ipv4}|{}", ipv6(&ipv4)),
        "binary" | "password" | "path" | "file-path" | "directory-path" => "[^]*".into(),
        _ => return None,
    };
    Some(format!("^({body})$"))
}

/// Eight groups, or fewer around `::`. An IPv4 address may stand for the last two.
fn ipv6(ipv4: &str) -> String {
    let group = format!("{HEX}{{1,4}}");
    let mut forms = vec![format!("({group}:){{6}}({group}:{group}|{ipv4})")];
    for before in 0..8_usize {
        let start = if before == 0 { "::".into() } else { format!("({group}:){{{before}}}:") };
        let ends = [(6, group.as_str()), (5, ipv4)].into_iter().filter(|&(most, _)| most >= before);
        let ends: String = ends.map(|(most, last)| format!("|({group}:){{0,{}}}{last}", most - before)).collect();
        forms.push(format!("{start}({ends})"));
    }
    forms.join("|")
}

fn uri(ipv4: &str) -> String {
    let authority = format!(r"(({URI_PLAIN}|:)*@)?(\[({})\]|({URI_PLAIN})*)(:\d*)?", ipv6(ipv4));
    let (path, query) = (format!("({URI_PLAIN}|[:@/])*"), format!("({URI_PLAIN}|[:@/?])*"));
    format!(r"[A-Za-z][A-Za-z0-9+.-]*:(//{authority}(/{path})?|/|/?({URI_PLAIN}|[:@]){path})(\?{query})?(#{query})?")
}
