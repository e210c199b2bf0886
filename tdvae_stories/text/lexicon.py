"""List the English words that the sentence splitter knows."""


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


TITLES = _words(
    "mr mrs ms dr st prof sgt capt cpt lt col cpl pvt maj gen cmdr adm gov sen rev fr mt mme mlle messrs vs e.g i.e"
)
"""A stop after one of these never ends a sentence. Any letter case."""

ABBREVIATIONS = _words(
    """
    Miss Hon Rt Revd Msgr Mgr Mx Mmes Drs Sr Sra Srta Ste Jr Esq Pres Rep Amb Atty Supt Insp Det Const Asst Assoc Ald
    Brig Cdr Comdr Lieut Ens Pfc Spc Wm Thos Chas Geo Jas Robt Ft
    Co co Corp Inc Ltd Bros Dept Univ Ph.D Ave Blvd Rd v.s viz cf
    Jan Feb Mar Apr Jun Jul Aug Sep Sept Oct Nov Dec
    Ala Ariz Calif Colo Conn Fla Ga Kan Ky La Md Mass Mich Minn Mont Neb Nev Okla Tenn Va Wis
    """
)
"""A stop after one of these ends a sentence only before a quote or one of `SENTENCE_OPENERS`."""

SHORT_FORMS = _words(
    """
    etc &c al approx appt apt assn ave ca cent ch chap dept doz ed esp est excl ext fig figs gal govt ibid incl inst
    jun lb lbs max mi min mins misc mo mos nos op orig oz para pop prob qt ref resp sec secs sq tbsp temp tsp univ vol
    vols yd yds yr yrs mon tue tues wed thu thur thurs fri
    """
)
"""A stop after one of these does not end a sentence that goes on in lower case or with a number. Any letter case."""

SENTENCE_OPENERS = _words(
    """
    i you he she it we they me him her us them my your his its our their mine yours
    a an the this that these those each every either neither both all any some no none another other others such
    one two three four five six eight nine ten twelve twenty first last next many much more most few several less
    someone something somebody somehow sometimes somewhere anyone anything anybody anyway everyone everything
    everybody everywhere nobody nothing
    who whom whose what which when where why how whatever whoever whenever wherever whether
    and but or nor so yet for if as because since though although while unless until once than
    about above across after against along among around at before behind below beside besides between beyond by
    down during except from in into of off on out over through throughout to toward towards under up upon with
    within without
    am is are was were be being been do does did have has had can cannot could may might must shall should will would
    again almost already also always even ever here there however indeed instead just meanwhile moreover never
    nevertheless not now often only otherwise perhaps please quite rather really still then therefore thus together
    too very well afterwards call get give go keep make move put say see take
    """
)
"""Common words that have a capital only at the start of a sentence, so that they are no part of a name."""

SPEECH_VERBS = _words(
    """
    said says say asked asks ask cried cries cry shouted shouts shout yelled yells yell screamed screams scream
    whispered whispers whisper replied replies reply answered answers answer called calls exclaimed exclaims exclaim
    demanded demands muttered mutters mutter murmured snapped roared bellowed barked hissed growled gasped added
    inquired enquired questioned wondered thought repeated responded stammered pleaded begged continued interrupted
    """
)
