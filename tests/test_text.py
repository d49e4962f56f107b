"""What is read from text."""

import math
import random
import string
import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from spamd import sample
from spamd.features.fingerprint import HASHES
from spamd.features.keys import keys_of
from spamd.features.tokenizer import tokenize
from spamd.message.document import read
from spamd.text.direction import as_shown
from spamd.text.marks import compose

PLAIN = "claim your free prize"
DISGUISED = {
    "invisible": ["cl\u2062aim yo\u200bur fr\xadee pri\ufeffze", "\u2062".join(PLAIN), "cl\x00aim your free prize"],
    "styled": ["ᴄʟᴀɪᴍ ʏᴏᴜʀ ꜰʀᴇᴇ ᴘʀɪᴢᴇ", "𝐜𝐥𝐚𝐢𝐦 𝓎ℴ𝓊𝓇 ｆｒｅｅ ⓟⓡⓘⓩⓔ", "🅒🅛🅐🅘🅜 your 🅵🆁🅴🅴 prize"],
    "look-alike": ["сlаіm уоur frее рrіzе", "claim yοur free prize"],
    "marks": ["c̷l̶a̵i̴m̸ y̲o̲u̲r̲ free prize", "".join(c + "\u0301\u0316\u0352" for c in PLAIN)],
    "spaced": [
        " ".join(PLAIN),
        "c.l.a.i.m y.o.u.r free prize",
        "claim your f-r-e-e prize",
        "c|l|a|i|m your f•r•e•e prize",
        "claim your f r e e prize",
    ],
}
FONTS = [
    "αႦƈԃҽϝɠԋιʝƙʅɱɳσρϙɾʂƚυʋɯxყȥ",
    "αв¢∂єƒgнιנкℓмησρqяѕтυνωχуz",
    "ค๒ς๔єŦﻮђเןкɭ๓ภ๏קợгรՇยשฬאץչ",
    "ǟɮƈɖɛʄɢɦɨʝӄʟʍռօքզʀֆȶʊʋաӼʏʐ",
    "ᏗᏰፈᎴᏋᎦᎶᏂᎥᏠᏦᏝᎷᏁᎧᎮᎤᏒᏕᏖᏬᏉᏇጀᎩፚ",
    "ąცƈɖɛʄɠɧıʝƙƖɱŋơ℘զཞʂɬų۷ῳҳყʑ",
    "ค๖¢໓ēfງhiวkl๓ຖ໐p๑rŞtนงຟxฯຊ",
    "ﾑ乃ᄃり乇ｷムんﾉﾌズﾚﾶ刀のｱゐ尺丂ｲひ√Wﾒﾘ乙",
    "卂乃匚ᗪ乇千Ꮆ卄丨ﾌҜㄥ爪几ㄖ卩Ɋ尺丂ㄒㄩᐯ山乂ㄚ乙",
    "₳฿₵ĐɆ₣₲ⱧłJ₭Ⱡ₥₦Ø₱QⱤ₴₮ɄV₩ӾɎⱫ",
    "åß¢Ðê£ghïjklmñðþqr§†µvwx¥z",
    "ᗩᗷᑕᗪEᖴGᕼIᒍKᒪᗰᑎOᑭᑫᖇᔕTᑌᐯᗯ᙭Yᘔ",
    "ΛBᄃDΣFGΉIJKᄂMПӨPQЯƧƬЦVЩXYZ",
    "ꍏꌃꉓꀸꍟꎇꁅꃅꀤꀭꀘ꒒ꎭꈤꂦꉣꆰꋪꌗ꓄ꀎꃴꅏꊼꌩꁴ",
    "ДБCDΞFGHIJҜLMИФPǪЯSΓЦVЩЖУZ",
    "ábćdéfǵhíjḱĺḿńőṕqŕśtúvẃxӳź",
    "🇦🇧🇨🇩🇪🇫🇬🇭🇮🇯🇰🇱🇲🇳🇴🇵🇶🇷🇸🇹🇺🇻🇼🇽🇾🇿",
    "ꪖ᥇ᥴᦔꫀᠻᧁꫝỉꪮƙꪶꪑꪀꪮρꪇ᥅ᦓꪻꪊꪜ᭙᥊ꪗƺ",
    "αɓ૮∂εƒɠɦเʝҡℓɱɳσρզ૨รƭµѵωאყƶ",
    "ᴀʙᴄᴅᴇғɢʜɪᴊᴋʟᴍɴᴏᴘǫʀsᴛᴜᴠᴡxʏᴢ",
    "ᎪᏴᏟᎠᎬҒᏀᎻᏆᎫᏦᏞᎷΝϴᏢϘᎡՏͲႮᏙᏔХᎽᏃ",
    "ꓮꓐꓚꓓꓰꓝꓖꓧꓲꓙꓗꓡꓟꓠꓳꓑQꓣꓢꓔꓴꓦꓪꓫꓬꓜ",
    "αbcdєfgԋijklmɳopqɾsƚυvwxyz",
]
RLO, LRO, PDF, LRI, RLI, PDI, LRM, RLM = "\u202e\u202d\u202c\u2066\u2067\u2069\u200e\u200f"


def names(text=None, mail=None):
    features = tokenize([read(text, mail)])
    return features.names(features.of_message(0)[:-HASHES])


@pytest.mark.parametrize(("kind", "text"), [(kind, text) for kind, texts in DISGUISED.items() for text in texts])
def test_a_disguise_hides_nothing_and_is_evidence(taught, kind, text):
    assert names(text) == [*names(PLAIN), f"disguise:{kind}"]
    assert taught.classify(text).score == pytest.approx(taught.classify(PLAIN).score + 0.5)


@pytest.mark.parametrize("font", FONTS)
@pytest.mark.parametrize("plain", ["please check out my channel, you can win 500 in free money", "subscribe today"])
def test_a_fancy_font_is_read_as_the_plain_words(font, plain):
    found = names(plain.translate(str.maketrans(string.ascii_lowercase, font)))
    assert [name for name in found if not name.startswith(("disguise", "capitals"))] == [
        name for name in names(plain) if not name.startswith("capitals")
    ]
    assert {"disguise:look-alike", "disguise:styled"} & set(found)


def test_a_fancy_word_leaves_the_language_around_it_alone():
    assert names("Вы выиграли приз, это ƒяєє мσηєу")[:-1] == names("Вы выиграли приз, это free money")


@pytest.mark.parametrize(
    "text",
    [
        RLO + PLAIN[::-1] + PDF,
        RLO + PLAIN[::-1],
        LRM.join(f"{RLO}{word[::-1]}{PDF} " for word in PLAIN.split()),
        f"{RLO}ezirp {LRO}your free{PDF} mialc{PDF}",
        f"claim {RLI}{RLO}eerf ruoy{PDI} prize",
        RLI + " ".join(LRI + word + PDI for word in reversed(PLAIN.split())) + PDI,
        f"claim {RLO}ruoy\nfree pr{RLO}ezi",
    ],
)
def test_reordered_text_is_read_as_it_is_shown(text):
    assert names(text) == [*names(PLAIN), "disguise:invisible", "disguise:reversed"]


def test_an_override_is_undone_beside_hebrew_and_of_hebrew():
    assert names(f"שלום {LRM}{RLO}ezirp{PDF}") == [*names("שלום prize"), "disguise:reversed"]
    assert names(LRO + "זכית בפרס"[::-1]) == [*names("זכית בפרס"), "disguise:reversed"]


def test_subjects_and_file_names_are_read_as_they_are_shown():
    mail = f'Subject: {RLO}ezirp\nContent-Type: application/x; name="bill{RLO}fdp.exe"\n\n'
    assert {"subject:prize", "mail:pdf", "disguise:reversed"} <= set(names(mail=mail.encode()))


@pytest.mark.parametrize(
    "text",
    [
        f"{RLM}ربحت جائزة {LRM}iPhone 15{RLM} اتصل {LRO}+966 50 123{PDF}",
        f"\u202bשלום, {LRI}Google{PDI} זה 12.5{PDF}",
        f"{RLO}שלום עולם{PDF} Google",
    ],
)
def test_ordinary_direction_marks_change_nothing(text):
    assert names(text) == names("".join(char for char in text if unicodedata.category(char) != "Cf"))


@given(st.text("aא1 (\n\t\u0301\ud800\u202a\u202b\u2068" + RLO + LRO + PDF + LRI + RLI + PDI + RLM, max_size=30))
def test_reordering_loses_no_letter(text):
    assert [as_shown(text)[0].count(char) for char in "aא1"] == [text.count(char) for char in "aא1"]


def test_a_disguise_is_learnt(taught):
    taught.learn_many([("𝐛𝐞𝐭 big", "spam"), ("𝐰𝐢𝐧 more", "spam")])
    assert taught.classify("𝐡𝐞𝐥𝐥𝐨").score > taught.classify("hello").score


def test_latin_letters_in_a_russian_word_are_undone():
    assert names("Bы выигpaли пpиз")[:-1] == names("Вы выиграли приз")


def test_ligatures_and_decomposed_accents_are_their_letters():
    assert names("ﬁnance cafe\u0301 ｶﾞ") == names("finance café ガ")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("Мой ёжик и СОРОКА", ["мой", "ёжик", "и", "сорока"]),
        ("İndirim kazandınız ÇOK sık", ["indirim", "kazandınız", "çok", "sık"]),
        ("ربحت جائزة كَبيرة ١٢٣", ["ربحت", "جائزة", "كَبيرة", "123"]),
        ("आपने इनाम जीता है क्‍या", ["आपने", "इनाम", "जीता", "है", "क्या"]),
        ("ฟรีวันนี้", ["ฟ", "รี", "วั", "นี้", "ฟ รี"]),
        ("無料でプレゼント", ["無", "で", "プ", "無 料", "ゼ ン"]),
        ("무료 상품", ["무", "무 료", "상 품"]),
        ("Tiếng Việt ΟΔΟΣ οδος", ["tiếng", "việt", "οδοσ"]),
        ("Το νέο iPhone είναι στο Public", ["το", "νέο", "iphone", "στο"]),
        ("Привіт, це є твій Samsung", ["привіт", "є", "samsung"]),
        ("Բարեւ, սա Google-ի նոր հեռախոսն է", ["սա", "google", "նոր"]),
        ("ซื้อiPhoneราคาถูก", ["iphone", "ร า"]),
        ("Příliš žluťoučký kůň úpěl ďábelské ódy", ["příliš", "kůň"]),
        ("Được ưu đãi đặc biệt ở Shopee", ["được", "ở", "shopee"]),
        ("Eʋegbe ɖe ŋkɔ ƒe ɣeyiɣi kple WhatsApp", ["eʋegbe", "ŋkɔ", "ɣeyiɣi"]),
        ("Ọjọ́ ẹ̀bùn", ["ọjọ́"]),
        ("ᎣᏏᏲ ᏙᎯᏧ ᏣᎳᎩ ᎦᏬᏂᎯᏍᏗ", ["ᏣᎳᎩ"]),
        ("🇺🇸🇬🇧 🇮🇩🇪🇸 🇦🇺🇫🇷", ["🇺", "🇬"]),
        ("👍🏽 ❤️ 👨‍👩‍👧 I a m", ["👍", "❤", "i", "a"]),
    ],
)
def test_other_scripts_are_unharmed(text, words):
    found = names(text)
    assert set(words) <= set(found)
    assert not [name for name in found if name.startswith("disguise")]
    assert names(unicodedata.normalize("NFD", text)) == found


@pytest.mark.parametrize(
    ("learnt", "new", "shared"),
    [
        ("09061701461", "09058094565", "shape:00000000000"),
        ("£1500", "$2500", "shape:0000"),
        ("150p", "250p", "shape:000a"),
        ("http://a.example/x1", "http://b.example/y", "http :"),
        ("www.pills.example/buy", "https://shop.pills.example", "pills"),
    ],
)
def test_numbers_amounts_and_links_generalise(learnt, new, shared):
    assert shared in set(names(learnt)) & set(names(new))


def test_text_is_never_read_as_a_header():
    assert {"note", "call", "me"} <= set(names("Note: call me"))


@pytest.mark.parametrize("words", [0, 1, 50_000])
def test_scores_are_finite_at_any_length(taught, words):
    assert math.isfinite(taught.classify(" ".join(f"free{n % 999} prize" for n in range(words))).score)


@pytest.mark.parametrize("amount", [500, 9000])
def test_padding_does_not_buy_a_sure_normal(taught, amount):
    spam = [text for text, label in sample.examples() if label == "spam"]
    words = " ".join(text for text, label in sample.examples() if label == "normal").split()
    padding = " ".join(random.Random(1).choices(words, k=amount))
    assert not taught.classify(padding).unsure
    for verdict in taught.classify_many(
        [f"{text} {padding}" for text in spam] + [f"{padding} {text}" for text in spam]
    ):
        assert verdict.label == "spam" or verdict.unsure


@given(st.lists(st.text(st.characters(), max_size=40) | st.sampled_from(DISGUISED["marks"]), min_size=1, max_size=5))
def test_a_features_key_is_the_key_of_its_name(texts):
    features = tokenize([read(text) for text in texts])
    for index, text in enumerate(texts):
        own = features.of_message(index)[:-HASHES]
        assert features.names(own) == names(text)
        assert len(set(names(text))) == len(own)
        assert keys_of(names(text), "").tolist() == features.keys[own].tolist()


def test_only_the_first_eight_marks_of_a_run_are_kept():
    vowel = "\u0e31"
    assert compose(f"ก{vowel * 5}\u200b\x02{vowel * 5}ข{vowel * 8}") == (f"ก{vowel * 8}ข{vowel * 8}", False)
