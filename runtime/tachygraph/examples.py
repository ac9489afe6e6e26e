"""Short texts for the demo and the web page. They are made up, in the manner of each task's sources."""

EXAMPLES: dict[str, tuple[str, ...]] = {
    "sections": (
        "In nomine sanctae et individuae trinitatis. Ego Adalbertus cogitans de remedio animae meae et de aeterna "
        "retributione, ut in futuro veniam peccatorum merear accipere, trado atque dono ad ecclesiam sancti Martini "
        "quicquid habere visus sum in loco qui dicitur Lintpach, id est casas curtes campos prata silvas aquas "
        "aquarumque decursus, ut ab hac die firmiter teneat atque possideat. Si quis vero, quod futurum esse non "
        "credo, contra hanc traditionem venire temptaverit, iram dei incurrat et auri libras duas componat, et haec "
        "cartula firma permaneat. Isti sunt testes per aures tracti: Reginperht, Uuolfheri, Cundpald, Erchanfrid. "
        "Actum est in Lintpach anno incarnationis domini DCCCXXI indictione XIIII.",
        "Notum sit omnibus fidelibus tam praesentibus quam futuris, qualiter Hiltipurc tradidit ad altare sancti Petri "
        "vineam unam et mancipia tria pro anima patris sui. Huius rei testes sunt Sigihart, Ratolt, Isanperht et alii "
        "multi. Actum est hoc in mense maio regnante domno Hludouuico rege.",
    ),
    "entities": (
        "ἔτους δεκάτου Ἁδριανοῦ Καίσαρος τοῦ κυρίου Παῦνι ιβ.\n"
        "μεμέτρηκεν Ὧρος Πετεσούχου γεωργὸς ἀπὸ κώμης Καρανίδος\n"
        "πυροῦ ἀρτάβας δώδεκα καὶ κριθῆς ἀρτάβας τρεῖς,\n"
        "καὶ διέγραψεν ἀργυρίου δραχμὰς εἴκοσι, γίνονται δραχμαὶ κ.",
        "Αὐρήλιος Διόσκορος Σαραπίωνι τῷ ἀδελφῷ χαίρειν.\n"
        "δὸς Ἀμμωνίῳ τῷ τέκτονι οἴνου κεράμια πέντε\n"
        "καὶ ἐλαίου κοτύλας δύο εἰς Ἀλεξάνδρειαν. ἔρρωσο. Μεχεὶρ η.",
    ),
    "linebreaks": (
        "Y porque los mercaderes que tratan en las ferias no ſiem\n"
        "pre ſaben el juſto precio de las coſas que compran, conuie\n"
        "ne que el confeſſor les pregunte con mucha diligencia\n"
        "ſi han lleuado mas de lo que valia la mercaduria, y ſi tie\n"
        "nen obligacion de reſtituyr alguna parte de la ganan-\n"
        "cia a los que con ellos contrataron.",
        "Respondeo dicendum, quod lex humana non obligat in con\n"
        "scientia, nisi iusta sit et ad bonum commune\n"
        "ordinata. Vnde sequitur, quod princeps non potest sine cau\n"
        "sa rationabili noua tributa imponere, neque subditi tenen\n"
        "tur illa soluere.",
    ),
    "restore": (
        "покл[-]нъ ѿ ѳомꙑ къ бра[-][-] моѥму : возми ѹ ивана три гри[#] а присъли ми соли",
        "ѿ марьѣ къ [-]тьцю : продаи конь а кун[-] даи [#]ану а ꙗзъ тобѣ кланѧю[-][-]",
    ),
    "embed": (
        "Do reit der iunge ritter durch den gruͤnen walt. vnd hoͤrte die vogele ſuͤze ſingen.",
        "Diu ſchoͤne vrouwe gap dem armen man ir guͦt. daz er got vmbe ir ſêle bæte.",
    ),
}
