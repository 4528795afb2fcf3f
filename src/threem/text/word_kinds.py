"""English words by how much they say about what a photo shows. The lists are model-written examples, not a census."""


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


FUNCTION = _words("""
a an the this that these those some any each every no all both either neither other another such what which who whom
whose i me my mine myself we us our ours you your yours yourself he him his himself she her hers herself it its itself
they them their theirs themselves there here where when why how and or but nor so yet if because while as than then
though although of in on at to for from by with without about above across after against along alongside among around
atop before behind below beneath beside between beyond down during inside into near next off onto out outside over past
through throughout toward towards under underneath until up upon within is are was were be been being am do does did
done has have had having will would can could shall should may might must not 's don't doesn't didn't isn't aren't
can't won't i'm i'd i've i'll you're they're we're im dont very too also just only even still more most much many few
several one ones front top side middle background foreground image photo picture shows showing depicts features seen
""")

RELATIONS = _words("""
and of in on at to from by with above across along around behind beside between down inside into near next off outside
over through under up
""")

THINGS = _words("""
man woman boy girl child children kid baby people person guy lady men women crowd player worker soldier dancer rider
skier surfer dog dogs cat horse cow sheep bird birds duck fish bear elephant giraffe zebra monkey puppy squirrel insect
butterfly snake lion goat car cars truck bus train plane airplane boat ship bike bicycle motorcycle van tractor wheel
road street sidewalk bridge building buildings house church tower castle wall fence window door roof stairs room
kitchen bathroom bedroom office store shop restaurant station airport stadium park garden field farm city town beach
ocean sea lake river pond pool water wave waves snow ice sand rock rocks stone mountain mountains hill forest woods
tree trees grass flower flowers leaves plant bush sky cloud clouds sun sunset moon rain fire smoke table chair bench
couch bed desk shelf lamp sink toilet mirror oven stove refrigerator counter floor rug pillow blanket towel plate bowl
cup glass bottle fork knife spoon pan pot vase basket box bag suitcase umbrella clock phone laptop computer keyboard
television camera book paper sign poster flag statue painting candle toy doll ball bat racket frisbee kite skateboard
surfboard skis guitar piano drum microphone stage pizza cake bread sandwich burger cheese meat chicken rice soup salad
fruit apple banana orange vegetables broccoli carrot coffee tea wine beer food cookie egg shirt jacket dress hat helmet
shoes pants jeans tie glasses uniform costume hair hand hands face eyes head legs mouth tail beard pole rope stick
tent tracks hydrant fountain dock ramp court tennis baseball soccer football engine machine scissors luggage
sofa donuts dirt remote animal animals
""")

# These belong in a description, but a remark on the photo cannot rest on them.
DETAILS = _words("""
red blue green yellow black white brown gray pink purple striped wooden metal plastic brick grassy snowy sandy two
three four five large small tall little young long empty open wet group pair couple bunch herd pile piece slice
standing sitting walking running jumping riding holding wearing playing eating drinking flying swimming lying laying
sleeping driving parked surfing skiing climbing throwing catching cutting cooking reading grazing carrying hanging
stands sits walks runs jumps rides holds plays swinging hitting kicking pulling covered filled topped posing crossing
""")

UNSEEN = _words("""
good great nice beautiful pretty lovely wonderful amazing awesome gorgeous stunning perfect fine cute adorable sweet
happy glad proud calm peaceful relaxing pleasant friendly delicious tasty healthy fresh clean cozy charming elegant
interesting fun funny cool best better favorite special fantastic incredible magnificent brilliant exciting sunny busy
bad worse worst terrible awful horrible ugly stupid dumb silly crazy weird strange odd boring dull sad lonely angry mad
scary creepy dangerous dirty filthy nasty disgusting gross rotten dead dying broken damaged poor cheap expensive lazy
annoying evil cold hot hard easy wrong right true real sure old new big same different whole own last first next able
love like hate want need wish hope think thought know knew feel feels felt believe guess bet wonder imagine remember
reminds seem seems look looks looking see saw say said tell mean means make makes made get gets got getting go goes
going gone come take took give keep let put try trying use used find found care enjoy enjoying miss help need live
die kill buy spend stay leave happen understand deserve appreciate admire worry bother stop start win lose work works
really quite rather almost always never ever often sometimes maybe perhaps probably actually definitely totally
absolutely simply truly clearly obviously certainly well again away back now today soon already enough else together
please thanks wow oh yes yeah ugh lol omg hey okay thing things something anything nothing everything someone anyone
everyone nobody way ways time times day days year years moment life world place kind sort type lot lots bit part
idea reason fact point problem mind heart soul spirit joy peace beauty fear pain luck fun dream dreams memory memories
future history money power truth sense chance effort waste mess experience adventure freedom death god job skill
talent style quality example view sight scene shot effect design choice matter friend friends lover family
haha stand sit abandoned invisible ominous cuddly
""")
