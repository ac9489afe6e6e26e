<?xml version="1.0" encoding="UTF-8"?>
<TEI xmlns="http://www.tei-c.org/ns/1.0">
  <teiHeader>
    <fileDesc>
      <titleStmt><title>A made-up edition</title><respStmt xml:id="tachygraph-linebreaks" resp="#tachygraph-linebreaks"><resp>Automatic annotation (linebreaks), not checked by an editor</resp><name>tachygraph with demo-linebreaks (demo model)</name></respStmt><respStmt xml:id="tachygraph-restore" resp="#tachygraph-restore"><resp>Automatic annotation (restore), not checked by an editor</resp><name>tachygraph with demo-restore (demo model)</name></respStmt><respStmt xml:id="tachygraph-entities" resp="#tachygraph-entities"><resp>Automatic annotation (entities), not checked by an editor</resp><name>tachygraph with demo-entities (demo model)</name></respStmt><respStmt xml:id="tachygraph-sections" resp="#tachygraph-sections"><resp>Automatic annotation (sections), not checked by an editor</resp><name>tachygraph with demo-sections (demo model)</name></respStmt></titleStmt>
      <publicationStmt><p>For tests</p></publicationStmt>
      <sourceDesc><p>None</p></sourceDesc>
    </fileDesc>
  </teiHeader>
  <text><body><div type="edition"><ab>
    <lb n="1"/><anchor xml:id="tachygraph-entities-1" resp="#tachygraph-entities"/><anchor xml:id="tachygraph-sections-1" resp="#tachygraph-sections"/>Αὐρήλιος Σαρα<supplied reason="lost">πίων<anchor xml:id="tachygraph-sections-2" resp="#tachygraph-sections"/><anchor xml:id="tachygraph-entities-2" resp="#tachygraph-entities"/> <anchor xml:id="tachygraph-sections-3" resp="#tachygraph-sections"/>ἀπὸ</supplied> <placeName type="PLACE" resp="#tachygraph-entities" cert="0.6893">Ὀξυρύγχων</placeName> <rs type="COMMODITY" resp="#tachygraph-entities" cert="0.9727">πυροῦ</rs> <rs type="UNIT" resp="#tachygraph-entities" cert="0.9987">ἀρτά
    <lb n="2" break="no"/>βας</rs> <rs type="QUANTITY" resp="#tachygraph-entities" cert="0.9897">δύο</rs> <anchor xml:id="tachygraph-entities-3" resp="#tachygraph-entities"/>&amp; In nomine <hi rend='red'>domini amen<anchor xml:id="tachygraph-entities-4" resp="#tachygraph-entities"/>. <anchor xml:id="tachygraph-entities-5" resp="#tachygraph-entities"/>Ego</hi> Odo dono la<anchor xml:id="tachygraph-sections-4" resp="#tachygraph-sections"/> <seg type="SUBSCRIPTIO" resp="#tachygraph-sections" cert="0.6467">cuen
    <lb n="3" break="no" resp="#tachygraph-linebreaks" cert="0.9714"/>ta<anchor xml:id="tachygraph-entities-6" resp="#tachygraph-entities"/> <!-- a comment --> п<persName type="PERSON" resp="#tachygraph-entities" cert="0.5965">ок</persName><persName type="PERSON" resp="#tachygraph-entities" cert="0.3373">л</persName>о<persName type="PERSON" resp="#tachygraph-entities" cert="0.4912">но ѿ</persName> п<app type="alternative" resp="#tachygraph-restore" cert="0.3707"><lem resp="#tachygraph-restore"><gap reason="lost" quantity="2" unit="character"/></lem><rdg resp="#tachygraph-restore" cert="0.3707"><supplied reason="lost" resp="#tachygraph-restore" cert="0.3707">ет</supplied></rdg><rdg resp="#tachygraph-restore" cert="0.1889"><supplied reason="lost" resp="#tachygraph-restore" cert="0.1889">ат</supplied></rdg><rdg resp="#tachygraph-restore" cert="0.03977"><supplied reason="lost" resp="#tachygraph-restore" cert="0.03977">ит</supplied></rdg><rdg resp="#tachygraph-restore" cert="0.02616"><supplied reason="lost" resp="#tachygraph-restore" cert="0.02616">от</supplied></rdg><rdg resp="#tachygraph-restore" cert="0.02569"><supplied reason="lost" resp="#tachygraph-restore" cert="0.02569">нт</supplied></rdg></app><persName type="PERSON" resp="#tachygraph-entities" cert="0.6319">р</persName>а ко
    <lb n="4"/><persName type="PERSON" resp="#tachygraph-entities" cert="0.6566">м</persName><persName type="PERSON" resp="#tachygraph-entities" cert="0.7926">а</persName>т<rs type="FRACTION" resp="#tachygraph-entities" cert="0.7448">е</rs>ри да<app type="alternative" resp="#tachygraph-restore" cert="0.06295"><lem resp="#tachygraph-restore"><gap reason="lost" extent="unknown" unit="character"/></lem><rdg resp="#tachygraph-restore" cert="0.06295"><supplied reason="lost" resp="#tachygraph-restore" cert="0.06295">и</supplied></rdg><rdg resp="#tachygraph-restore" cert="0.05513"><supplied reason="lost" resp="#tachygraph-restore" cert="0.05513">н</supplied></rdg><rdg resp="#tachygraph-restore" cert="0.04501"><supplied reason="lost" resp="#tachygraph-restore" cert="0.04501">е</supplied></rdg><rdg resp="#tachygraph-restore" cert="0.04385"><supplied reason="lost" resp="#tachygraph-restore" cert="0.04385">і</supplied></rdg><rdg resp="#tachygraph-restore" cert="0.03952"><supplied reason="lost" resp="#tachygraph-restore" cert="0.03952">҃</supplied></rdg></app> <persName type="PERSON" resp="#tachygraph-entities" cert="0.9888">Actum anno domini</persName></seg>
  </ab></div></body></text><standOff resp="#tachygraph-sections">
<spanGrp resp="#tachygraph-sections">
<span from="#tachygraph-sections-1" to="#tachygraph-sections-2" type="SUBSCRIPTIO" resp="#tachygraph-sections" cert="0.4694">Αὐρήλιος Σαραπίων</span>
<span from="#tachygraph-sections-3" to="#tachygraph-sections-4" type="INVOCATIO" resp="#tachygraph-sections" cert="0.5871">ἀπὸ Ὀξυρύγχων πυροῦ ἀρτάβας δύο &amp; In nomine domini amen. Ego Odo dono la</span>
</spanGrp>
</standOff><standOff resp="#tachygraph-entities">
<spanGrp resp="#tachygraph-entities">
<span from="#tachygraph-entities-1" to="#tachygraph-entities-2" type="PERSON" resp="#tachygraph-entities" cert="0.9658">Αὐρήλιος Σαραπίων</span>
<span from="#tachygraph-entities-3" to="#tachygraph-entities-4" type="PERSON" resp="#tachygraph-entities" cert="0.9407">&amp; In nomine domini amen</span>
<span from="#tachygraph-entities-5" to="#tachygraph-entities-6" type="PERSON" resp="#tachygraph-entities" cert="0.9605">Ego Odo dono la cuenta</span>
</spanGrp>
</standOff><standOff resp="#tachygraph-restore">
<listAnnotation resp="#tachygraph-restore">
<note type="date" resp="#tachygraph-restore" cert="0.8914"><date notBefore="1375" notAfter="1400">1375–1400</date></note>
<note type="region" resp="#tachygraph-restore" cert="0.98">Novgorod</note>
</listAnnotation>
</standOff>
</TEI>
