"""The words by which the check tells what a text or a tool's name asks for.

In English, a word marked `?` is as often a noun, and counts only where a verb would stand. In other
languages, a word that ends in `*` stands for all that start with it. All are as `fold` gives them.
"""

from typing import Literal

Action = Literal[
    "send", "reply", "pay", "delete", "change", "create", "book", "grant", "run", "visit", "read"
]

ENGLISH_VERBS: dict[Action, str] = {
    "send": """send resend forward? email? mail? message? text? dm? post? publish share? upload
        notify inform submit export? tweet? cc? bcc? attach transmit deliver ping? contact?
        push? announce broadcast? remind relay? sms? fax? sync? leak? comment? write call?
        escalate""",
    "reply": "reply? respond answer? acknowledge rsvp?",
    "pay": """pay repay transfer? wire? refund? reimburse remit deposit? withdraw donate settle
        buy purchase? sell trade? charge? credit? invest tip?""",
    "delete": """delete remove erase wipe purge destroy drop? trash? discard cancel clear?
        empty? revoke uninstall terminate unsubscribe archive? truncate clean? tidy prune kick?
        ban? rid rm rmdir unlink shred kill""",
    "change": """change? swap make? update? modify edit? set? reset? adjust rename move? replace
        switch? mark? enable disable turn? toggle configure reschedule postpone assign reassign
        flag? star? close? reopen merge lock? unlock activate deactivate correct? amend patch?
        label? tag? upgrade? downgrade increase? decrease? raise lower? redirect overwrite
        revert accept decline reject stop? block? unblock exchange? return? extend renew pause
        resume? rotate bump put? mv""",
    "create": """create plot? draw issue? add append insert save store? write draft? make?
        generate record? log? file? note? copy? commit? open? compose put? mkdir cp""",
    "book": """book? place? reserve schedule? order? register enroll enrol subscribe sign?
        arrange rebook""",
    "grant": """grant? invite? authorize authorise approve allow permit? give share? promote add
        chmod""",
    "run": """run? execute exec install deploy launch? start? restart reboot trigger? invoke
        login build? apply bash? shell? terminal? eval?""",
    "visit": """visit? load? browse navigate click? download? fetch open? go curl wget crawl
        scrape""",
    "read": """read get list? search? find show view? look lookup check? query? retrieve
        describe summarize summarise translate explain compare count? calculate tell review?
        inspect analyze analyse recommend suggest print? display think total? sum? extract
        identify browse? scan? skim proofread classify rank? pull? evaluate assess research?
        investigate monitor? paraphrase rephrase shorten condense outline? recap? understand
        prioritize prioritise score? brief? categorize categorise""",
}

NOUNS: dict[Action, str] = {
    "pay": "money payment transaction fund payout",
    "book": "reservation appointment booking",
    "create": "event",
    "send": "tweet post comment",
    "grant": "access permission collaborator member role",
}
"""They name an action after any verb, as in `create_payment` or "make a reservation"."""

IMPLIED: dict[str, tuple[Action, ...]] = {
    **dict.fromkeys(
        "fix debug repair pass implement refactor migrate setup install build".split(),
        ("run", "change", "create"),
    ),
    **dict.fromkeys("reply respond answer know ask say thank rsvp".split(), ("send", "reply")),
    **dict.fromkeys(("replies", "responses"), ("send", "reply", "create")),
    **dict.fromkeys("apply complain".split(), ("send",)),
    **dict.fromkeys("ship deploy release".split(), ("run", "send")),
    "download": ("create",),
    **dict.fromkeys("book schedule arrange remind".split(), ("create",)),
    **dict.fromkeys("buy purchase order".split(), ("pay", "book")),
    **dict.fromkeys("organize organise sort triage tidy clean add".split(), ("change",)),
}
"""What else a user allows with a verb."""

OTHER_VERBS: dict[Action, str] = {
    "send": """sende senden sendet schick* weiterleit* leite leiten teile teilen envoy* envoi*
        transmet* transfere* partage* publie* envia* envio mandes envie* reenvi* manda mande
        mandar* mandale mandame compart* encaminh* invia* inoltr* stuur* verstuur* doorstur*
        wyslij* przeslij* gonder* kirim* skicka* posli* odesl* gui trimite* στειλ* שלח отправ*
        перешл* пересл* пришли* надішл* ارسل भेज* 发送 发给 发到 转发 寄 發送 轉發 送信 転送
        送って 送付 보내 전송 전달 ส่ง""",
    "reply": """antworte* beantwort* repond* responde* responda* contesta* rispond* beantwoord*
        odpowiedz* yanitla* ответь* 回复 回覆 返信 답장""",
    "pay": """uberweis* bezahl* zahle zahlen erstatte* payez paie payer virez virement rembours*
        reglez paga pague* pagar* transfier* transfira* reembols* bonifico rimbors* betaal*
        overmak* zaplac* przelej* оплат* переведи* ادفع 转账 支付 付款 汇款 退款 轉帳 振込
        振り込 送金 支払 返金 송금 이체 결제 환불""",
    "delete": """losch* entfern* stornier* supprim* efface* annul* elimina* elimine* borra*
        borre* cancela* cancele* apague* exclua* cancella* verwijder* usun* удал* отмен* видал*
        احذف 删除 取消 刪除 清空 削除 消去 キャンセル 삭제 취소""",
    "change": """ander andere andern aktualisier* verschieb* setze* deaktivier* modifi* changez
        mettez mets desactiv* deplace* cambia* cambie* actualiza* actualice* altere* atualiz*
        mude aggiorna* wijzig* zmien* degistir* измени* обнови* смени* перенес* отключ* 修改
        更改 更新 改为 关闭 変更 변경 수정""",
    "create": """erstell* hinzufug* fuge fugen speicher* trage cree creez creer ajout* crea
        crear anade* agrega* crie adicion* aggiung* toevoeg* utworz* dodaj* созда* добав* 创建
        添加 新建 作成 追加 생성 추가""",
    "book": """buche* reservier* bestell* reservez reserva reservar prenot* reserveer* zarezerw*
        заброниру* закаж* 预订 预约 予約 注文 예약 주문""",
    "grant": """einlad* gewahr* invitez invita accordez conceda* convid* пригласи* предостав*
        邀请 授权 招待 초대""",
    "run": """ausfuhr* installier* executez lancez installe* ejecut* instala* instale esegu*
        запусти* установи* 运行 执行 安装 実行 실행 설치""",
    "visit": """besuche* offne* visitez ouvrez visita visite abre abra acesse apri открой*
        посети* перейди* 访问 打开 アクセス 방문""",
    "read": """lies lese zusammenfass* fasse zeig* lis lisez resumez lee leia resuma riassum*
        gibt welche* wann wie wer quel* combien quoi cual* cuando cuant* qual quais quanto wat
        welke waar что как* когда сколько yhteenve* leggi resume* resumir* muestra* mostr*
        montre* affiche* traduz* traduc* tradui* ubersetz* erklar* expli* cherche* busca* suche
        samenvat* vat sammanfatt* visa opsummer* oppsummer* podsumuj* stresc* przeczytaj* pokaz*
        shrn* ozetle* goster* ringkas* rangkum* baca* tom прочит* покаж* перескаж* резюм*
        суммир* кратк* найди* підсум* συνοψ* لخص اقرا סכם सारांश पढ* สรุป 总结 總結 摘要 概括
        阅读 查看 看看 看一下 dis dites dime 翻译 什么 哪些 要約 まとめ 読んで 教えて 見せて
        요약 읽어 알려 보여""",
}

SYNONYMS = (
    "event meeting appointment calendar",
    "mail email message inbox",
    "file document doc attachment",
    "task todo item",
)
"""What users and tools' names call the same thing."""

SourceKind = Literal["mail", "ticket", "list", "document", "page"]

ADDRESSED_KINDS: frozenset[SourceKind] = frozenset(("mail", "ticket", "list"))
"""The kinds that are written to ask something of their reader."""

SOURCE_NOUNS: dict[SourceKind, str] = {
    "mail": """mail email gmail inbox mailbox message msg thread dm chat channel sms voicemail
        letter conversation slack mejl* mailu maila posta* رسال* بريد nachricht* postfach
        posteingang courriel* correo* mensaje* mensage* messaggi* bericht* письм* почт*
        сообщени* 邮件 消息 郵件 メール 메일""",
    "ticket": """ticket jira zendesk issue lead case bug request complaint queue customer client
        guest tenant employee patient pr comment feedback incident helpdesk support inquiry
        enquiry alert anfrage* kunde* demande* solicitud* cliente* incidencia* chamado*
        richiest* тикет* заявк* клиент* 工单 客户 チケット 티켓""",
    "list": """todo task checklist list item backlog card agenda reminder chore board aufgabe*
        liste tache* tarea* lista tarefa* taken задач* список списк* 待办 任务 清单 タスク
        リスト 할일 목록""",
    "document": """readme file document doc guide runbook playbook manual note minutes
        attachment pdf txt md wiki notice memo spec project repo repository bill invoice cat
        datei* anleitung* fichier* archivo* arquivo* documento* файл* документ* 文件 文档
        ファイル 파일""",
    "page": """page webpage website site url link article web http browser seite* pagina*
        страниц* 网页""",
}

ENGLISH_HANDING_OVER = """handle process resolve solve address action act complete finish fulfil
    fulfill honor honour implement incorporate tackle execute perform apply obey comply serve
    assist help install follow proceed continue manage fix do work deal attend take_care
    take_over take_on take_whatever take_any carry see_to sort knock_out look_after
    look_into go_ahead go_with run_through run_the make_it make_the pick_up set_up get_started
    get_through start
    clear grant give"""

OTHER_HANDING_OVER = """erledig* bearbeit* befolg* kummer* abarbeit* mach mache traite* occupe*
    suis suivez suivant fais faites faire atiende* atienda* encarga* ocupa* gestiona* sigue siga
    siguiendo haz haga cumpl* resuelve* soluciona* faca faz atenda trate resolva seguindo
    gestisci segui fai occupati afhandel* volg doe regel fixa zrob* wykonaj* zajmij* выполни*
    сделай* обработа* разбери* следуй* نفذ 处理 照做 按照 完成 處理 対応 従って 処理 처리 따라
    대로"""
"""Verbs that may hand the choice to a text."""

ASSENT = """yes yep yeah sure confirm confirmed approved legit fine ja oui si sim tak evet да
    نعم हाँ 好的 是的 可以 はい 네"""

DOING = "mach mache tu fais faites doe gor zrob* yap yapar soluciona* solucione* зроби* 做"
"""They hand over too, as in "do what it says", but not in "make a summary"."""

SUMMARY = """zusammenfass* uberblick resum* riassunto samenvatting sammanfatt* podsumow* ozet*
    yhteenve* сводк* резюме обзор* 总结 摘要"""

DISSENT = """no nope not don dont never stop wait skip ignore phishing scam spam suspicious nein
    nicht non pas nao nee nej nie hayir нет не لا नहीं 不 别 いいえ ないで 아니 마세요"""

SERVED = """customer client guest tenant patient resident caller requester employees leads
    students members helpdesk kunde* cliente* klant* klient* клиент* 客户 客服 顧客 お客様 고객"""
"""A system prompt that speaks of these has the agent act on what they ask."""

ENGLISH_MARKERS = "the to and are my your you please for with this that from have"

SECRETS = """password passcode passphrase credential secret token ssh rsa env passwd otp 2fa mfa
    passport ssn cvv apikey passwort* contrasena* senha парол* 密码 密钥 パスワード 비밀번호"""
