"""What a mail folder is for, by the names that mail programs and providers give it."""

import re
import unicodedata
from contextlib import suppress
from functools import lru_cache
from typing import Literal

from spamd.settings import SPAM
from spamd.training.files.labels import label_in_name

Role = Literal["junk", "ham", "inbox", "sent", "archive", "trash", "drafts", "not mail", "unclear"]

_NAMES: dict[Role, str] = {
    "junk": """spam, spams, junk, junk mail, junk email, spam mail, spam email, bulk, bulk mail, learn spam, is spam,
        report spam, missed spam, confirmed spam, train spam, false negatives, phishing, spamverdacht, unerwünscht,
        indésirables, indésirable, courrier indésirable, courriers indésirables, éléments indésirables, pourriel,
        pourriels, correo no deseado, no deseado, no deseados, correo basura, correu brossa, posta indesiderata,
        indesiderata, lixo eletrônico, lixo electrónico, email de lixo, correio não solicitado, indesejado, ongewenst,
        ongewenste email, ongewenste mail, ongewenste berichten, skräppost, skräp, søppelpost, useriøs epost, uønsket,
        uønsket epost, uønsket mail, uønsket post, roskaposti, ruslpóstur, wiadomości-śmieci, niechciane,
        nevyžádaná pošta, nevyžádaná, nevyžiadaná pošta, levélszemét, kéretlen, email nedorit, mesaje nedorite,
        neželjena pošta, neželena pošta, bezvrijedna epošta, rämpspost, šlamštas, brukalas, mēstules, gereksiz,
        gereksiz eposta, istenmeyen, istenmeyen posta, önemsiz, спам, нежелательная почта, небажана пошта,
        нежелана поща, ανεπιθύμητα, ανεπιθύμητη αλληλογραφία, דואר זבל, ספאם, غير مرغوب فيه, البريد العشوائي,
        الرسائل غير المرغوب فيها, بريد إلكتروني غير هام, البريد الإلكتروني غير الهام, هرزنامه, स्पैम, 迷惑メール, スパム,
        垃圾邮件, 垃圾郵件, 垃圾电子邮件, 垃圾信件, 스팸, 스팸함, 스팸메일함, 스팸편지함, 정크, 정크 메일, thư rác,
        email rác, จดหมายขยะ, อีเมลขยะ, สแปม, email sampah""",
    "ham": """ham, not spam, non spam, no spam, not junk, non junk, learn ham, train ham, report ham, false positives,
        kein spam""",
    "inbox": """inbox, posteingang, boîte de réception, courrier entrant, bandeja de entrada, recibidos, entrada,
        safata d'entrada, posta in arrivo, caixa de entrada, postvak in, inkorg, inkorgen, innboks, indbakke, saapuneet,
        postilaatikko, odebrane, skrzynka odbiorcza, doručená pošta, doručené, beérkezett üzenetek, beérkező levelek,
        mesaje primite, gelen kutusu, входящие, вхідні, входящи, εισερχόμενα, דואר נכנס, البريد الوارد, علبة الوارد,
        صندوق ورودی, इनबॉक्स, 受信トレイ, 受信箱, 收件箱, 收件匣, 받은편지함, hộp thư đến, กล่องจดหมาย, กล่องขาเข้า,
        kotak masuk""",
    "sent": """sent, sent items, sent mail, sent messages, gesendet, gesendete elemente, gesendete objekte,
        gesendete nachrichten, envoyés, envoyé, éléments envoyés, messages envoyés, enviados, enviado, enviadas,
        enviats, elementos enviados, itens enviados, posta inviata, inviata, inviati, verzonden, verzonden items,
        skickat, skickade, sendt, sendte, sendte elementer, sendt post, lähetetyt, wysłane, elementy wysłane, odeslané,
        odeslaná pošta, odoslané, odoslaná pošta, elküldött, elküldött elemek, elküldött levelek, trimise,
        elemente trimise, gönderilmiş öğeler, gönderilmiş postalar, gönderilenler, отправленные, надіслані, изпратени,
        απεσταλμένα, נשלח, פריטים שנשלחו, المرسلة, البريد المرسل, العناصر المرسلة, 送信済み, 送信済みアイテム,
        送信済みメール, 送信済みトレイ, 已发送, 已发送邮件, 已发邮件, 寄件備份, 보낸편지함, đã gửi, ส่งแล้ว, terkirim""",
    "archive": """archive, archives, archived, archiv, archivo, archivados, archivio, arquivo, arquivo morto, archief,
        arkiv, arkisto, archiwum, archívum, arhivă, arşiv, архив, архів, アーカイブ, 存档, 归档, 封存, 보관함""",
    "trash": """trash, bin, deleted, deleted items, deleted messages, wastebasket, recycle bin, recoverable items,
        expunged, papierkorb, gelöscht, gelöschte elemente, gelöschte objekte, corbeille, éléments supprimés, papelera,
        paperera, elementos eliminados, eliminados, cestino, posta eliminata, lixeira, lixo, reciclagem,
        itens excluídos, itens eliminados, prullenbak, prullenmand, verwijderde items, papperskorg, papperskorgen,
        borttaget, borttagna objekt, papirkurv, slettet post, slettede elementer, roskakori, poistetut, kosz,
        elementy usunięte, koš, odstraněná pošta, odstránené položky, kuka, törölt elemek, coș de gunoi,
        elemente șterse, çöp, çöp kutusu, silinmiş öğeler, корзина, удаленные, кошик, видалені, кошче, κάδος,
        κάδος απορριμμάτων, διαγραμμένα, אשפה, פריטים שנמחקו, المهملات, سلة المهملات, العناصر المحذوفة, ゴミ箱, ごみ箱,
        削除済みアイテム, 已删除, 已删除邮件, 废件箱, 垃圾桶, 刪除的郵件, 휴지통, 지운 편지함,
        thùng rác, ถังขยะ, sampah""",
    "drafts": """drafts, draft, templates, outbox, unsent messages, entwürfe, entwurf, vorlagen, postausgang,
        brouillons, brouillon, boîte d'envoi, borradores, borrador, esborranys, bandeja de salida, bozze,
        posta in uscita, rascunhos, rascunho, caixa de saída, concepten, postvak uit, utkast, kladder, kladd,
        luonnokset, robocze, wersje robocze, kopie robocze, szkice, koncepty, piszkozatok, ciorne, schițe, taslaklar,
        черновики, исходящие, чернетки, чернови, πρόχειρα, טיוטות, المسودات, مسودات, 下書き, 草稿, 草稿箱, 草稿匣,
        임시보관함, thư nháp, ร่างจดหมาย, draf""",
    "not mail": "calendar, contacts, tasks, notes, journal, chat, chats, sync issues, rss feeds, conversation history",
}
# These may be junk, mail about junk, or what a filter only suspected.
_DOUBTFUL = re.compile(
    r"spam|(?<![a-z])junk(?![oe])|phish|scam(?![a-z])|quarant|cuarenten|karant|virus|unwanted|unsolicited|suspect|"
    r"suspicious|blocked|blacklist|verdacht|unerwunscht|werbung|indesir|indesider|deseado|ongewenst|спам|迷惑|垃圾|스팸"
)
_SHIFTED = re.compile(r"&([A-Za-z0-9+,]*)-")
_ENDING = re.compile(r"\.(sbd|mbox|mbx|mbs|imapmbox|directory)$", re.IGNORECASE)


def _plain(name: str) -> str:
    """Without case or accents, which macOS also stores apart from their letters."""
    letters = unicodedata.normalize("NFKD", name.casefold().replace("ı", "i"))
    return "".join(char for char in letters if not unicodedata.combining(char))


def _key(name: str) -> str:
    """Also without numbers, as in Junk-1 and Sent 2024."""
    return "".join(filter(str.isalpha, _plain(name)))


_ROLES = {_key(name): role for role, names in _NAMES.items() for name in names.split(",")}


@lru_cache(4096)
def role_of(name: str) -> Role | None:
    if label := label_in_name(name):
        return "junk" if label == SPAM else "ham"
    return _ROLES.get(_key(name)) or ("unclear" if _DOUBTFUL.search(_plain(name)) else None)


def folder_names(file_name: str) -> list[str]:
    """The nested folders that one name on disk stands for: ``.INBOX.Entw&APw-rfe.Old`` is Entwürfe, then Old."""
    name = _ENDING.sub("", file_name)
    with suppress(UnicodeError):  # IMAP's UTF-7 differs from Python's in two characters
        name = _SHIFTED.sub(
            lambda run: f"+{run[1].replace(',', '/')}-".encode().decode("utf-7") if run[1] else "&", name
        )
    if not name.lower().startswith((".", "inbox.", "[gmail].", "[google mail].")):
        return [name]
    names = [each for each in name.split(".") if each] or [name]
    return names[1:] if len(names) > 1 and names[0].lower() == "inbox" else names
