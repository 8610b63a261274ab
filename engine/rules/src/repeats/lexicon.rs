//! The words that the default matcher sets aside or treats as one. A word that is not here counts as written.

/// What a question asks for. Wherever one of these stands, it asks for the same.
pub const ASPECTS: &str = "date time city airport country name number address quantity amount type size place class";

/// These begin a question that wants a yes or a no.
pub const AUXILIARIES: &str = "is are was were do does did will would shall should can could have has";

/// "Would you mind ..." looks like such a question, and is a request.
pub const POLITE: &str = "please kindly mind";

pub const GRAMMAR: &str = "a an the your you i we me my our s re ll d ve m is are am be do does will would shall \
    should what which of for on at in it this that";

/// A fact that is one of these is no more than a boolean.
pub const YES_AND_NO: &str = "yes no ok okay true false none null ja nein nee oui non sí sim não tak nie evet hayır \
    да нет так ні ναι όχι نعم لا כן לא हाँ नहीं 是 否 是的 不是 はい いいえ 네 예 아니요";

pub const TRAVELLING: &str = "fly travel going";

/// Each meaning, with the phrases that have it.
pub const PHRASES: &[(&str, &str)] = &[
    ("", COURTESIES),
    ("", REQUESTS),
    ("", COURTESIES_ELSEWHERE),
    ("", "like to, want to, wish to, plan to, planning to, intend to, prefer to, d like to, going to be"),
    ("", "would you like, do you want, do you need, do you prefer, would you prefer, do you require, preferred"),
    ("", "would you like to, do you want to, would you prefer to, do you prefer to"),
    ("date", "when, day"),
    ("place", "where, location"),
    ("quantity", "how many, count"),
    ("amount", "how much"),
    ("type", "kind, sort"),
    ("number", "number of your, number of the"),
    ("depart", "departure, leave, leaving, origin, departing, depart, take off, set off"),
    ("arrive", "arrival, destination, arriving"),
    ("birth", "born"),
    ("birth date", "birthdate, dob"),
    ("email", "e-mail, email address, e-mail address"),
    ("phone", "telephone"),
    ("last name", "surname, family name"),
    ("first name", "given name, forename"),
    ("postcode", "postal code, post code, zip code, zip"),
    ("checkin", "check in, checking in"),
    ("checkout", "check out, checking out"),
    ("payment", "pay, paying"),
    ("maximum", "max"),
    ("minimum", "min"),
    ("not", "don't, doesn't, isn't, aren't"),
    ("你", "您"),
];

const COURTESIES: &str = "please, kindly, thanks, thank you, many thanks, thanks in advance, sorry, i'm sorry, \
    i am sorry, sorry to ask again, apologies, my apologies, excuse me, pardon me, hello, hi, ok, okay, great, \
    once more, one more time, once again, again, just, exactly, still, to continue, to proceed, before i continue, \
    before we continue, before i can continue, before we proceed, in order to proceed, if you don't mind, \
    i didn't catch that, i did not catch that, i didn't get that, i didn't understand, i did not understand, \
    i didn't understand that, i'm afraid";

const REQUESTS: &str = "could you, can you, would you please, will you please, would you kindly, would you mind, \
    may i have, may i ask, may i know, can i have, can i get, could i have, could i get, can i ask, could i ask, \
    tell me, tell us, telling me, let me know, let us know, remind me, give me, give us, send me, provide, \
    provide me with, providing, specify, enter, share, indicate, i need, we need, i need to know, we need to know, \
    i still need, we still need, i still need to know, i'll need, i will need, we'll need, i'd like to know, \
    i would like to know, is required, is needed";

/// German, French, Spanish, Portuguese, Italian, Dutch, Polish, Turkish, Russian, Ukrainian, Greek, Arabic, Hebrew,
/// Hindi, Chinese, Japanese and Korean.
const COURTESIES_ELSEWHERE: &str = "bitte, danke, vielen dank, entschuldigung, nochmal, noch einmal, hallo, \
    s'il vous plaît, s'il te plaît, svp, merci, pardon, excusez-moi, désolé, bonjour, \
    por favor, gracias, perdón, disculpe, lo siento, hola, obrigado, obrigada, desculpe, olá, \
    per favore, per cortesia, grazie, mi scusi, scusi, alstublieft, alsjeblieft, bedankt, \
    proszę, dziękuję, przepraszam, lütfen, teşekkürler, \
    пожалуйста, спасибо, извините, простите, скажите, подскажите, будь ласка, дякую, вибачте, \
    παρακαλώ, ευχαριστώ, συγγνώμη, من فضلك, لو سمحت, رجاء, شكرا, عفوا, בבקשה, תודה, סליחה, \
    कृपया, बताइए, धन्यवाद, क्षमा करें, 请问, 請問, 请告诉我, 请, 請, 谢谢, 謝謝, 不好意思, 抱歉, \
    すみませんが, すみません, 恐れ入りますが, お願いします, もう一度, 죄송하지만, 죄송합니다, 실례지만, 감사합니다";
