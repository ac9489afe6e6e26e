<?xml version="1.0" encoding="UTF-8"?>
<TEI xmlns="http://www.tei-c.org/ns/1.0">
  <teiHeader>
    <fileDesc>
      <titleStmt><title>A made-up edition</title></titleStmt>
      <publicationStmt><p>For tests</p></publicationStmt>
      <sourceDesc><p>None</p></sourceDesc>
    </fileDesc>
  </teiHeader>
  <text><body><div type="edition"><ab>
    <lb n="1"/>Αὐρήλιος Σαρα<supplied reason="lost">πίων ἀπὸ</supplied> Ὀξυρύγχων πυροῦ ἀρτά
    <lb n="2" break="no"/>βας δύο &amp; In nomine <hi rend='red'>domini amen. Ego</hi> Odo dono la cuen
    <lb n="3"/>ta <!-- a comment --> поклоно ѿ п<gap reason="lost" quantity="2" unit="character"/>ра ко
    <lb n="4"/>матери да<gap reason="lost" extent="unknown" unit="character"/> Actum anno domini
  </ab></div></body></text>
</TEI>
