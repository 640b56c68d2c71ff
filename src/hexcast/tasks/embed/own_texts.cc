#include "hexcast/base/text.h"
#include "hexcast/tasks/embed/texts.h"

namespace hexcast::tasks {
namespace {

// Each line is a text, perhaps after a question and a bar. An empty line starts a group.
constexpr std::string_view kOwnTexts = R"texts(
How long should an egg boil?|For a firm white and a runny yolk, lower the egg into boiling water and take it out after six minutes.
why is the sky blue|The sky looks blue because air molecules scatter short wavelengths of sunlight far more strongly than long ones.
What is the capital of Portugal?|Lisbon is the capital of Portugal, and lies on seven hills at the mouth of the Tagus.
reset router password|To reset the password of a router, hold the small button on its back for ten seconds, then log in with the default on the label.
What causes the tides?|Tides are caused by the pull of the Moon, and to a lesser degree of the Sun, on the oceans.
symptoms of iron deficiency|The usual symptoms of iron deficiency are tiredness, pale skin, shortness of breath and cold hands.
How many bones does an adult have?|An adult human has 206 bones. A baby is born with about 270, some of which later fuse.
when did the second world war end|The Second World War ended in 1945: in May in Europe, and on 2 September with the surrender of Japan.
define inflation|Inflation is a general rise in prices, so that the same amount of money buys less than before.
Do cats sweat?|Cats sweat only through the pads of their paws, and cool down mainly by licking their fur.
cheapest way to get from the airport to town|The number 40 bus is the cheapest way into town. It leaves the airport every 20 minutes and costs $2.50.
What is a mortgage?|A mortgage is a loan for buying property, which the lender may take if the borrower stops paying.
how tall is mount everest|Mount Everest is 8,849 metres (29,032 feet) tall, which makes it the highest mountain above sea level.
Can I freeze cooked rice?|Yes, you can freeze cooked rice for up to a month if you cool it quickly and seal it well.
what does a compiler do|A compiler translates source code into machine instructions, and reports the errors that it finds on the way.
Which planet is the largest?|Jupiter is the largest planet of the solar system, with more than twice the mass of all the others together.
how to remove a red wine stain|Blot a red wine stain at once, rinse it from behind with cold water, and wash the cloth before it dries.
What is photosynthesis?|Photosynthesis is the process by which plants use light to turn water and carbon dioxide into sugar and oxygen.
average salary of a nurse|The average salary of a registered nurse is about $85,000 a year, and varies widely by state and experience.
how long is a marathon|A marathon is 42.195 kilometres long, or 26.2 miles.
What do bees eat in winter?|In winter, bees eat the honey that they stored in summer, and cluster together to keep the queen warm.
difference between a virus and a bacterium|A bacterium is a living cell that divides by itself, whereas a virus can multiply only inside a host's cells.
When is the best time to prune roses?|Prune roses in late winter, just as the buds begin to swell, and cut above a bud that faces outward.
side effects of ibuprofen|Common side effects of ibuprofen include heartburn, nausea and dizziness; long use can damage the kidneys.
I waited three weeks for the parcel, and when it finally came, the box was empty. Never again!
a slow , clumsy film that mistakes noise for excitement and never finds a reason to exist
Absolutely loved it - warm, funny and beautifully acted from start to finish.
The tenant shall give the landlord written notice no later than thirty (30) days before the end of the term.
Shares fell 4.2% on Tuesday after the company cut its forecast for the fourth quarter, citing weak demand in Asia.
She pushed the door open and listened. Somewhere below, a tap was dripping, and the old house smelled of apples and dust.
We randomly assigned 412 patients to treatment or placebo; mortality at 90 days did not differ (p = 0.31).
hey r u coming tonight?? lol bring snacks
The home side equalised in the 88th minute from a corner, and won the cup on penalties.
Built between 1210 and 1275, the cathedral was damaged by fire twice and restored in the nineteenth century.
Please find the revised agenda attached, and let me know by Friday whether the new time suits your team.
Let f be a continuous function on a closed interval. Then f attains its maximum and its minimum.
Heavy rain will spread from the west overnight, with gusts of up to 60 mph along the coast.
The band's second album, released the following spring, reached number three and sold over a million copies.
Parliament passed the bill by a narrow majority, although the opposition has promised to challenge it in court.
Two dogs are running across a snowy field.
A man in a red jacket is playing the guitar on a crowded street.
My phone won't charge since the last update, and the battery icon just blinks.
Whisk the flour, sugar and butter, fold in the berries, and bake at 180 °C until golden.
If nothing can be known for certain, is that claim itself certain, or does it undo itself?
The species is found in mangrove swamps from India to northern Australia, where it feeds on crabs and small fish.
Players collect cards, build a deck and fight through twelve levels, each of which ends with a boss.
Turn off the kitchen lights and set an alarm for half past six.
Waterproof hiking boots for women, size 8, brown leather, free returns
The regiment was sent north in October, crossed the river under fire, and held the bridge for two days.
Thank you so much!
He never said that he was sorry, and she never asked him to.
WARNING: DO NOT OPEN THE COVER WHILE THE MOTOR IS RUNNING.
The museum is closed on Mondays. Children under twelve get in free, and guided tours start on the hour.
Electrons fill the orbitals of lowest energy first, which explains the rows of the periodic table.
After graduating in law, she worked as a journalist in Nairobi and Cairo before she turned to writing novels.
The monks rise at four, pray until dawn, and spend the rest of the morning in the vineyard.

python sum of squares|def total(xs): return sum(x * x for x in xs if x is not None)
SELECT name, COUNT(*) FROM orders WHERE year >= 2021 GROUP BY name;
{"id": 48213, "tags": ["new", "sale"], "price": 19.99, "stock": null}
ERROR 2024-03-18T09:41:07Z connection refused (errno 111), retrying in 5s
<div class="menu"><a href="/help/faq.html?page=2#top">Help</a></div>
3.14159 2.71828 1,000,000 -0.5 1e-9 0x7F 42 1999 12/31 07:45
for (int i = 0; i < n; ++i) { y[i] += a * x[i]; }
!!! ??? ... *** --- ### :) ;-) 😀 🎉 👍 ❤️ → ± © €

Wann fährt der letzte Zug?|Der letzte Zug nach München fährt um 23:40 Uhr von Gleis sieben ab.
Wegen der Bauarbeiten bleibt die Brücke voraussichtlich bis Ende März gesperrt.
Où acheter du pain ?|La boulangerie au coin de la rue vend le meilleur pain du quartier, même le dimanche.
Les chercheurs ont découvert une nouvelle espèce de grenouille dans la forêt.
¿Cuánto cuesta el billete?|El billete cuesta doce euros, y los niños menores de seis años viajan gratis.
Mañana iremos a la playa si no llueve demasiado.
La cena era ottima, ma il servizio è stato davvero troppo lento.
O governo anunciou novas medidas para reduzir o preço da energia.
Gisteren heb ik mijn fiets bij het station laten staan.
Książka, którą mi poleciłeś, okazała się bardzo ciekawa.
Bu akşam arkadaşlarımla sinemaya gitmeyi düşünüyorum.
Hôm nay trời rất đẹp nên chúng tôi đi dạo quanh hồ.
Saya ingin memesan kamar untuk dua malam di dekat pantai.
Watoto wanacheza mpira uwanjani kila jioni.
Talvella järvi jäätyy, ja sen yli voi hiihtää.
Vi måste köpa mjölk och bröd innan affären stänger.

Когда открывается библиотека?|Библиотека открывается в девять утра и работает без выходных.
Учёные предупреждают, что ледники тают быстрее, чем ожидалось.
Мне очень понравился этот фильм, хотя конец был грустным.
Поезд задержали на два часа из-за сильного снегопада.
Навесні в нашому саду цвітуть вишні та яблуні.
Цените на храните се повишиха през последната година.
Το πλοίο για το νησί φεύγει κάθε πρωί στις οκτώ.
Η αρχαία πόλη καταστράφηκε από έναν μεγάλο σεισμό.

北京今天天气怎么样？|北京今天多云，最高气温十八度，晚上可能有小雨。
这家公司去年的利润增长了百分之二十，主要来自海外市场。
我们周末一起去爬山，好不好？
學習一門新的語言需要時間和耐心。
駅はどこですか。|駅はこの道をまっすぐ行って、二つ目の信号を右に曲がったところです。
新しいスマートフォンはカメラの性能がとても良い。
어제 친구와 함께 시장에 가서 과일을 샀습니다.
회의는 다음 주 월요일 오전 열 시에 시작합니다.

متى يبدأ الدرس؟|يبدأ الدرس في الساعة الثامنة صباحا وينتهي عند الظهر.
ارتفعت أسعار النفط بعد قرار خفض الإنتاج.
امروز هوا سرد است و در کوه‌ها برف می‌بارد.
הילדים שיחקו בגינה עד שהשמש שקעה.
भारत की राजधानी क्या है?|नई दिल्ली भारत की राजधानी है और यमुना नदी के किनारे बसी है।
किसानों को इस साल अच्छी बारिश की उम्मीद है।
আমি প্রতিদিন সকালে চা খেতে খেতে খবরের কাগজ পড়ি।
ร้านอาหารนี้อร่อยมากและราคาไม่แพง)texts";

std::vector<std::vector<Text>> parse_groups() {
  std::vector<std::vector<Text>> groups;
  for (const std::string& line : split(kOwnTexts, '\n')) {
    const std::vector<std::string> parts = split(line, '|');
    if (line.empty()) {
      groups.emplace_back();
    } else {
      groups.back().push_back({parts.size() > 1 ? parts.front() : "", parts.back()});
    }
  }
  return groups;
}

}  // namespace

const std::vector<std::vector<Text>>& own_texts() {
  static const std::vector<std::vector<Text>> groups = parse_groups();
  return groups;
}

}  // namespace hexcast::tasks
