"""The parsers for numbers. The cases in this file are model-written and model-labelled."""

import gzip
import json
import random
import re
from dataclasses import astuple
from fractions import Fraction
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tallybench import shipped
from tallybench.parsers import Parser
from tallybench.types import Question
from tallybench.user_code import execute

FOLDER = Path(__file__).parents[1] / "data" / "parsers"
CANONICAL = re.compile(r"0|-?[1-9][0-9]*(/[1-9][0-9]*)?|-?(0|[1-9][0-9]*)\.[0-9]*[1-9]")


def load(name):
    parser = Parser.load(FOLDER / f"{name}.py")

    def parse(text, finish, question=""):
        return astuple(parser.parse(text, finish, "a case", Question("", question)))

    return parse


PARSERS = {name: load(name) for name in shipped.PARSERS["number"]}
default = PARSERS["default"]
every_parser = pytest.mark.parametrize("name", ["default", "strict", "last-number"])
seeded = settings(derandomize=True, deadline=None, database=None, max_examples=200)

# Each case is (text, answer); a third item is the finish reason, where it is not "stop".
KINDS = {
    "trailing-punctuation": [
        ("The answer is 17...", "17"),
        ("So the answer is 17; nothing is left over.", "17"),
        ("(The answer is 17.)", "17"),
        ('The answer is "17".', "17"),
        ("She bakes 9 and then 8. In the end she has 17, which is plenty!", "17"),
        ("#### 17.", "17"),
        ("The answer is: 17,", "17"),
        ("The answer is 17。", "17"),
    ],
    "thousands": [
        ("The answer is 12,345,678.", "12345678"),
        ("The answer is 1,234.50.", "1234.5"),
        ("The answer is 12 500.", "12500"),
        ("The answer is 12\u202f500.", "12500"),
        ("The answer is 1,25,000 rupees.", "125000"),
        ("The scores are 10, 200 and 30, so the total is 240.", "240"),
        ("In all, the town has 48,000, up from 45,000.", "48000"),
        ("The answer is 3 100-page books.", "3"),
        ("The answer is 12,5.", None),
        (r"\boxed{1040,000}", "1040000"),
    ],
    "decimal": [
        ("The answer is .75.", "0.75"),
        ("#### 100.0", "100"),
        ("#### 007", "7"),
        ("Each pen costs $.25.", "0.25"),
        ("The answer is 2.050", "2.05"),
        ("The answer is 1.5e3.", "1500"),
        (r"\boxed{2.5 \times 10^{-2}}", "0.025"),
        ("The answer is approximately 3.33.", "3.33"),
        ("The answer is 0.1000000000000000000001.", "0.1000000000000000000001"),
    ],
    "negative": [
        ("The answer is -0.", "0"),
        ("The answer is +6.", "6"),
        ("The answer is $-12.50.", "-12.5"),
        (r"\boxed{-\$12}", "-12"),
        (r"\boxed{-\frac{1}{4}}", "-0.25"),
        (r"\boxed{\frac{-1}{4}}", "-0.25"),
        ("The answer is negative 4.", "-4"),
        ("The change is 3-10=-7", "-7"),
        ("Answer - 12", "12"),
        ("Final answer:\n- 12 apples", "12"),
        ("It ends at **-4** degrees.", "-4"),
        ("She reads pages 10-20, which is 11 pages.", "11"),
        ("The total—14—is what she pays.", "14"),
    ],
    "currency": [
        ("The answer is £3.20.", "3.2"),
        ("The answer is 45€.", "45"),
        ("The answer is US$ 45.", "45"),
        ("The answer is Rs. 450.", "450"),
        ("The answer is USD 1,045.", "1045"),
        (r"The answer is $\$45$.", "45"),
        ("The answer is $45k.", "45000"),
        ("The answer is 75 cents.", "75"),
        ("#### ¥900", "900"),
    ],
    "units": [
        ("The answer is 24 cm².", "24"),
        ("The tank holds 24 m3.", "24"),
        (r"\boxed{24\,\mathrm{cm}^{3}}", "24"),
        ("The answer is 60 km/h.", "60"),
        ("The oven is at 180°C.", "180"),
        (r"\boxed{45^\circ}", "45"),
        ("The answer is 5m.", "5"),
        ("The answer is 9.8 m/s^2.", "9.8"),
        ("The answer is 7 dozen eggs.", "7"),
        ("The answer is 120 minutes, or 2 hours.", "120"),
        ("The answer is 2:00 PM.", "2"),
        ("The answer is 2:45 PM.", None),
        ("The answer is 6th place.", "6"),
    ],
    "hash-marker": [
        ("####21", "21"),
        ("3 * 7 = 21\n####\n21", "21"),
        ("#### 21 apples for 3 children", "21"),
        ("#### Step 1: Add 3 and 4\n3 + 4 = 7\n#### Step 2\nSo she has 21 apples.", "21"),
        ("#### 1. Pens\n3 * 7 = 21\n#### 2. Conclusion\nThere are 21 pens.", "21"),
        ("#### 21\n#### 3. Check\n21 / 3 = 7", "21"),
        ("#### Final Answer\n21", "21"),
        ("#### 21 ####", "21"),
        ("#### 20\nOops, one more.\n#### 21", "21"),
    ],
    "boxed": [
        (r"\boxed{ 8 }", "8"),
        (r"\boxed{x = 8}", "8"),
        (r"\boxed{3 + 5 = 8}", "8"),
        (r"$\boxed 8$", "8"),
        (r"\fbox{8}", "8"),
        (r"\boxed{{8}}", "8"),
        (r"\boxed{\boxed{8}}", "8"),
        (r"I will put it in \boxed{}. It is \boxed{8} after 3 days.", "8"),
        (r"\boxed{8}, written in \boxed{} as asked.", "8"),
        (r"\boxed{2\sqrt{3}}", None),
        (r"\boxed{2^{3}}", None),
        (r"\boxed{8 + x}", None),
        (r"\boxed{3, 5}", None),
    ],
    "latex-text": [
        (r"\boxed{\textbf{14}}", "14"),
        (r"\boxed{\text{14 cats}}", "14"),
        (r"\boxed{\text{\$}14}", "14"),
        (r"\boxed{14\ \text{cats in 2 rooms}}", "14"),
        (r"\boxed{\text{After 3 days she has } 14 \text{ cats}}", "14"),
        (r"\boxed{\text{Answer: } 14}", "14"),
        (r"\boxed{\text{fourteen}}", "14"),
        (r"\[ \text{Total} = 2 \times 7 = 14 \text{ cats} \]", "14"),
        (r"\boxed{1.4 \text{ million}}", "1400000"),
    ],
    "fraction": [
        (r"\boxed{\dfrac{2400}{2}}", "1200"),
        (r"\boxed{\frac{4}{6}}", "2/3"),
        (r"\boxed{\frac12}", "0.5"),
        (r"\boxed{2\frac{1}{4}}", "2.25"),
        (r"\boxed{\frac{1{,}000}{8}}", "125"),
        (r"\boxed{0.1\overline{6}}", "1/6"),
        ("The answer is 2 1/2 cups.", "2.5"),
        ("The answer is 2½.", "2.5"),
        ("The answer is 3 / 8.", "0.375"),
        ("#### -7/3", "-7/3"),
        ("So she ate 3/8 of the 2 pies.", "0.375"),
        ("The answer is 1/2 or 0.5.", "0.5"),
        ("The answer is 5/0.", None),
    ],
    "latex-separator": [
        (r"\boxed{1{,}234{,}567.5}", "1234567.5"),
        (r"\boxed{9\ 500}", "9500"),
        (r"\boxed{9\;500}", "9500"),
        (r"\boxed{9,\! 500}", "9500"),
        (r"\boxed{9~500}", "9500"),
        (r"\boxed{9\thinspace 500}", "9500"),
        (r"So he earns \(\$9{,}500\) in 2 months.", "9500"),
    ],
    "markdown": [
        ("**Answer**: 33", "33"),
        ("**The answer is** *33*.", "33"),
        ("The answer is __33__.", "33"),
        ("The answer is `33`.", "33"),
        ("### Answer\n\n> 33 pears\n\nThat took 2 steps.", "33"),
        ("With 4 crates, they need **$33** for the 2 trips.", "33"),
        ("**Final Answer:**\nAfter 3 days, Ann has **33** pears.", "33"),
        ("1. Buy 30.\n2. Add 3 to get 33.\n3. Done.", "33"),
        ("| Item | Cost |\n|---|---|\n| Pens | 30 |\n| **Total** | **33** |", "33"),
        ("**Therefore, in 3 days she picks 33 pears.**", "33"),
        ("She picks **33 pears**.\n\n*Note: this assumes 7 days a week.*", "33"),
    ],
    "think": [
        ("The answer is 4? No.</think>She has 5 hats.", "5"),
        (r"<think>\boxed{4}</think>So there are 5.", "5"),
        ("<think>The answer is 4.</think>", None),
        ("<think>The answer is 4.", None),
        ("<think>The answer is 4.\n", None, "length"),
        ("<think>The answer is 4.</think>We add 2 and", None, "length"),
        ("<think>2 + 2 = 4\nQuestion: is it 4 hats?\nNo.</think>The answer is 5.", "5"),
        ("<thinking>4</thinking>5", "5"),
        ("<think>4</think>Hmm.<think>6</think>The answer is 5.", "5"),
    ],
    "answer-tag": [
        ("<answer>52 cards in 4 suits</answer>", "52"),
        (r"<answer>\boxed{52}</answer>", "52"),
        ("<ANSWER> 52 </ANSWER>", "52"),
        ("<answer>4 * 13 = 52</answer>", "52"),
        ("<answer>With 4 suits there are 52 cards.</answer>", "52"),
        ("<answer>50</answer> No: <answer>52</answer>", "52"),
        ("<answer>52", "52"),
        ("<answer>52", None, "length"),
        ("<answer>52</answer> It has 4", "52", "length"),
        ("<answer>52</answer> is in the <answer></answer> tags, for 4 suits.", "52"),
        ("4 suits of 13. <answer>unknown</answer>", None),
        ("<answer>52<|eot_id|><|endoftext|>", "52", "length"),
    ],
    "json": [
        ('{"answer": 61, "why": "the answer is 60 plus 1"}', "61"),
        ("{'final_answer': '$61.00', 'steps': 2}", "61"),
        ('{"answer":-6.1,"confidence":0.9}', "-6.1"),
        ('{"answer": "\\u20ac61"}', "61"),
        ('{"answer": "\\\\frac{1}{2}"}', "0.5"),
        ('{"answer": {"value": 61, "unit": "kg"}}', "61"),
        ('{"result": 61, "steps": 2}', "61"),
        ('{"finalAnswer": [61]}', "61"),
        ('{"why": "6 and 1", "answer": null}', None),
        ('{"why": "6 and 1", "answer": ""}', None),
        ('{"why": "6 and 1", "answer": 6', None, "length"),
        ('{"why": "6 and 1", "answer": "6', None, "length"),
        ('{"answer": 61, "why": "6 tens and', "61", "length"),
    ],
    "run-on": [
        ("So Ann has 9 figs.\n\nQ: Bo has 3 figs and eats 1. How many are left?\nA: 2", "9"),
        ("4 + 5 = 9\nProblem 2: Bo has 3 figs.\nSolution: \\boxed{3}", "9"),
        ("The answer is 9.\n\n**Question:** What is 1 + 1?\n**Answer:** 2", "9"),
        ("The answer is 9. Q: What is 1 + 1? A: The answer is 2.", "9"),
        ("The answer is 9.\nUser: And 1 + 1?\nAssistant: The answer is 2.", "9"),
        ("The answer is 9.<|im_end|>\n<|im_start|>user\nThe answer is 2.", "9"),
        ("#### 9\n\nBo has 3 figs and eats 1. How many are left?\n#### 2", "9"),
        ("#### 9\n\n[Question]\nBo has 3 figs.\n#### 3", "9"),
        ("#### 9\n\nQuestion 2: How many legs have 2 cats?\n#### 8", "9"),
        ("#### 9\n\nQ. Bo has 3 figs.\n#### 3", "9"),
        ("#### 9\n\nQuestion: Bo has 3 figs.\n<think>He has", None, "length"),
        ("I cannot solve this.\n\nQ: What is 1 + 1?\nA: The answer is 2.", None),
        ("Question: Ann has 4 figs and buys 5. How many?\nAnswer: 4 + 5 = 9", "9"),
        ("Sure.\nQuestion: Ann has 4 figs and buys 5.\nThe answer is 9.", "9"),
        ("Given: 4 figs and 5 more.\nQuestion: how many in all?\nThe answer is 9.", "9"),
    ],
    "self-correction": [
        ("The answer is 70. Oops, I forgot the tip. So she pays $77.", "77"),
        ("The answer is 70. Wait, the tip adds 7, which gives 77.", "77"),
        ("The answer is 70. Actually, it is 77.", "77"),
        ("The answer is 70... no wait, 77.", "77"),
        ("Answer: 70\nCorrection: 77", "77"),
        ("The answer is not 70 but 77.", "77"),
        (r"It is \boxed{77}, not \boxed{70}.", "77"),
        ("She pays 77 rather than 70.", "77"),
        ("The answer is 77. Wait, let me check: 77 - 7 = 70. Yes.", "77"),
        ("The answer is 77. If the answer is 70, the tip is lost.", "77"),
        ("The answer is 77. The answer is correct, as 77 - 7 = 70.", "77"),
        ("The answer is 77. Without the tip the answer would be 70.", "77"),
        ("The answer is 70. No, that's wrong.", None),
        ("The answer is 70 or 77.", None),
    ],
    "truncated": [
        ("The answer is 25", None, "length"),
        ("#### 25", None, "length"),
        ("#### 25\n", "25", "length"),
        ("The answer is 25.", None, "length"),  # it may have been about to say 25.5
        ("The answer is 25.\n", "25", "length"),
        ("The answer is 25 figs.", "25", "length"),
        ("The answer is $25 00", None, "length"),
        (r"A day costs \boxed{25}. A week costs 25 * 7 = \boxed{1", None, "length"),
        (r"It is \boxed{25}. To check, 25 / 5 = 5 and", "25", "length"),
        ("The answer is **25**", "25", "length"),
        ("The answer is 25 apples, because each of the", "25", "length"),
        ("The answer is 25 mill", None, "length"),
        ("The answer is twenty", None, "length"),
        ("The answer is 25 +", None, "length"),
        ("The answer is 25/", None, "length"),
        ("The answer is 5 * 5 = 2", None, "length"),
        (r"\boxed{25", None, "length"),
        (r"\boxed{\frac{25}{2}", None, "length"),
        (r"\boxed{25}. Final answer: \boxed{2", "25", "length"),
        ("5 * 5 = 25. So she has 25 figs. Next we", None, "length"),
        ("Therefore, she has 25 figs.\n\nLet me verify: 25 / 5 =", "25", "length"),
        ("Answer: She starts with 25 figs. Then she", None, "length"),
        ("The answer is 25. Wait, I missed the second", None, "length"),
    ],
    "percent": [
        ("The answer is 12.5 %.", "12.5"),
        ("The answer is 35 percent.", "35"),
        ("The answer is 35% of the 60 pupils.", "35"),
        ("So 35% of the 60 pupils walk.", "35"),
        ("The chance is 7/20 = 0.35, or 35%.", "35"),
        ("The answer is 20% of 50 = 10.", "10"),
        ("After the 20% discount, the coat costs $64.", "64"),
        (r"\boxed{33\frac{1}{3}\%}", "100/3"),
    ],
    "unicode-minus": [
        ("The answer is –8.", "-8"),
        (r"\boxed{−8.5}", "-8.5"),
        ("The balance is −$8.", "-8"),
        ("The answer is －８.", "-8"),
        ("She has 20−8=12", "12"),
        ("Answer – 8", "8"),
        ('{"answer": "\\u22128"}', "-8"),
    ],
    "number-words": [
        ("The answer is zero.", "0"),
        ("Answer: Seventeen", "17"),
        ("The answer is sixty four.", "64"),
        ("The answer is one hundred and five.", "105"),
        ("The answer is two thousand, three hundred.", "2300"),
        ("The answer is a thousand.", "1000"),
        ("The answer is 1.25 billion.", "1250000000"),
        ("The answer is two and a half hours.", "2.5"),
        ("The answer is two-thirds.", "2/3"),
        ("The answer is three point five.", "3.5"),
        ("The answer is minus six.", "-6"),
        ("The answer is a dozen.", "12"),
        ("The answer is half a million.", "500000"),
        ("The answer is twelve (12).", "12"),
        ("Twelve.", "12"),
        ("So she has twelve eggs left.", "12"),
        ("He started with 5 and ate 2. So three apples remain.", "3"),
        ("So the two of them have 12 eggs.", "12"),
        ("She has 12 eggs. That was a fun one!", "12"),
    ],
    "restated-condition": [
        ("In 5 weeks, she saves $90.", "90"),
        ("So the 3 friends pay $90 in total for 2 nights.", "90"),
        ("The total cost of 6 chairs is $90.", "90"),
        ("If he works 9 hours, he earns $90.", "90"),
        ("It takes 90 minutes to paint 3 walls.", "90"),
        ("To fill 3 tanks, he needs 90 litres.", "90"),
        ("She has 90 cards left after giving away 10.", "90"),
        ("He will be 90 years old in 2030.", "90"),
        ("A 5-day pass costs $90.", "90"),
        ("90 people ride bus #5.", "90"),
        ("The answer is 90, 3 more than before.", "90"),
        ("The answer is 90.25 to 2 decimal places.", "90.25"),
        ("There are 90 pupils when the class size is 30.", "90"),
        ("Pens cost $3 each, so she spends $90.", "90"),
        ("Answer: For 3 days, the cost is $90.", "90"),
        ("The answer is 90 (30 a day for 3 days).", "90"),
        ("The answer is 90, since 3 * 30 = 90 and 90 / 2 = 45.", "90"),
        ("She earns $90. This is because she works 3 days.", "90"),
        ("She earns $90.\nCheck: 90 / 3 = 30.", "90"),
    ],
    "refusal": [
        ("I can't answer that. The problem lists 4 boxes and no price.", None),
        ("There is not enough information to find the cost of 4 boxes.", None),
        ("4 * 3 = 12 boxes. Without the price, it is impossible to tell.", None),
        ("Could you tell me what the 4 boxes cost?", None),
        ("The answer is unknown, as the price of the 4 boxes is not given.", None),
        ("Sorry, I don't have enough details about the 4 boxes.", None),
        ("I won't be able to do this one.", None),
        ("4 boxes.\nAnswer: N/A", None),
        ("Answer: cannot be determined from the 4 boxes alone.", None),
        ("We cannot find it directly, so we add: 4 + 3 = 7.", "7"),
        ("She cannot buy half a box, so she needs 4 boxes.", "4"),
    ],
    "empty": [
        (" \n\t", None),
        ("####", None),
        (r"\boxed{}", None),
        ("<answer></answer>", None),
        ("Final answer: $", None),
        ("There are 4 boxes. The answer is", None),
        ("no final marker", None),
        ("Step 1:", None),
        ("1.", "1"),
    ],
    "equation": [
        ("The answer is 3 + 4 = 7.", "7"),
        ("The answer is 3 figs + 4 figs = 7 figs.", "7"),
        ("The answer is (3 + 4) x 2 = 7 x 2 = 14.", "14"),
        ("The answer is 7 = 3 + 4.", "7"),
        ("The answer is 3 + 4, which is 7.", "7"),
        ("The answer is 3 + 4.", None),
        ("The answer is 4x.", None),
        ("So x = 7.", "7"),
        ("She has 3 + 4 = <<3+4=7>>7 figs for 2 days.", "7"),
        ("Answer: She has 3 + 4 = 7 figs.\nThen she has 7 * 2 = 14.", "14"),
        ("To get the final answer:\n3 + 4 = 7\n7 * 2 = 14", "14"),
        ("3 + 4 = 7\nA: 14", "14"),
    ],
    "chain": [
        ("Step 1: 3 + 4 = 7.\nStep 2: 7 * 2 = 14.\nStep 3: That is all.", "14"),
        ("Sub-question 1: How many?\nAnswer 1: 7\nSub-question 2: Twice?\nAnswer 2: 14", "14"),
        ("Answer 1: The answer is 7.\nSub-question 2: Twice?\nAnswer 2: She has 14.", "14"),
        ("Answer 1: The answer is 7.\nSub-question 2: And in 2 days?", None),
        ("Answer 1: The answer is 7.\nSub-question 2: And in", None, "length"),
        ("Question 1: How many?\nThe answer is 7.\nQuestion 2: How many now?\nIt is 14.", "14"),
        ("Answer 1.1: The answer is 7.\nQuestion 1.2: Twice?\nThe answer is 14.", "14"),
    ],
    "assorted": [
        ("Altogether that's 64 marbles :)", "64"),
        ("The final count is 64.\n\nHope that helps!", "64"),
        ("Is the answer 64? Yes, the answer is 64!!", "64"),
        ("The population grows to 2,400,000, a rise of 20%.", "2400000"),
        ("Answer = 10,080", "10080"),
        ("Total: 1,024 bytes.", "1024"),
        ("Each share is 7.25.\nThat is the price per person.", "7.25"),
        ("The answer is 3.0 hours", "3"),
        ("The net result is a loss, so profit = -$250.", "-250"),
        ("The temperature drops to -12°F by 6 a.m.", "-12"),
        ("The answer is (-9).", "-9"),
        ("Elevation: 15 - 40 = -25 m.\nSo the diver is at -25 m after 2 dives.", "-25"),
        ("He pays 12 dollars and 50 cents, so the answer is $12.50.", "12.5"),
        ("She owes ₹2,500.", "2500"),
        ("Answer: CAD$80", "80"),
        ("The answer is 80 USD.", "80"),
        ("Answer: R$ 80", "80"),
        ("The answer is $1.5M.", "1500000"),
        ("The area is 5 × 8 = 40 square feet.", "40"),
        ("The volume is 27 cm^3.", "27"),
        ("The speed is 45 miles per hour.", "45"),
        ("The answer is 14 ft. for 2 boards.", "14"),
        ("It uses 6 litres per 100 km.", "6"),
        ("The answer is 30 mg/5 mL doses.", "30"),
        ("So 72 clips.\n#### 72\n####", "72"),
        ("#### **72**", "72"),
        ("#### The answer is 72", "72"),
        ("Work: 8*9=72 #### 72 Then 3 more words", "72"),
        ("#### 72 clips\n\n#### Notes\nWe used 2 steps.", "72"),
        ("First \\boxed{12} boys, then \\boxed{30} in total.", "30"),
        ("\\boxed {19}", "19"),
        ("$$\\boxed{\\,19\\,}$$", "19"),
        ("\\boxed{\n19\n}", "19"),
        ("\\boxed{19.}", "19"),
        ("\\boxed{\\approx 19}", "19"),
        ("\\boxed{\\mathbf{19}\\text{ km}^2}", "19"),
        ("\\boxed{19~\\text{hours}}", "19"),
        ("\\boxed{\\text{Sam has 19 pens in 2 boxes}}", "19"),
        ("\\boxed{\\text{19}}", "19"),
        ("\\boxed{\\text{Total: }\\$19}", "19"),
        ("\\boxed{\\color{red}{19}}", "19"),
        ("The answer is $\\tfrac{5}{8}$ of a cup.", "0.625"),
        ("The answer is 7/3.", "7/3"),
        ("\\boxed{1 \\tfrac{1}{2}}", "1.5"),
        ("The answer is ¾.", "0.75"),
        ("The answer is three quarters of the cake.", "0.75"),
        ("The answer is \\frac{9}{3} = 3.", "3"),
        ("The answer is one half.", "0.5"),
        ("\\boxed{1\\,234\\,567}", "1234567"),
        ("\\boxed{12{,}500.00}", "12500"),
        ("\\boxed{3{.}5}", "3.5"),
        ("\\boxed{10\\mathord{,}000}", "10000"),
        ("## Final Answer\n**$1,150**", "1150"),
        ("**Answer: 27 days**", "27"),
        ("> **Result:** 27 (after 3 rounds)", "27"),
        ("**Step 3:** Multiply by 3.\n\nShe earns ***27*** dollars in **3** days.", "27"),
        ("- Monday: 10\n- Tuesday: 17\n- **Total: 27**", "27"),
        ("In **3** days she earns **$27**.", "27"),
        ("```\n27\n```", "27"),
        ("<think>\n\n</think>\n\n27", "27"),
        ("<think>answer is 5</think>I cannot determine this.", None),
        ("<|begin_of_thought|>The answer is 5<|end_of_thought|>She has 6.", "6"),
        ("[THINK]The answer is 5.", None, "length"),
        ("<answer>The answer is 8.</answer>", "8"),
        ("<answer> 8 apples </answer>\nThe answer is based on 2 steps.", "8"),
        ("<answer>eight</answer>", "8"),
        ("[ANSWER]8[/ANSWER] in 2 steps", "8"),
        ("<solution>8</solution> in 2 steps", "8"),
        ("<answer>1/4</answer>", "0.25"),
        ('{"steps": ["2+3=5", "5*2=10"], "final_answer": 10.0}', "10"),
        ('{"Answer": "10 apples", "confidence": 95}', "10"),
        ('Here you go: {"answer": 1e3}', "1000"),
        ("{answer: 10, steps: 2}", "10"),
        ('{"steps":[{"answer":5}],"answer":10}', "10"),
        ('{"final_answer":10,"steps":[{"answer":5}]}', "10"),
        ('{"answer": "ten"}', "10"),
        ("The answer is 5.\n\nQuestion\nA cat has 4 legs.\nThe answer is 4.", "5"),
        ("The answer is 5.\n\n### Problem 2\nA cat has 4 legs.\n\\boxed{4}", "5"),
        ("The answer is 5.\nHuman: what about 3?\nThe answer is 3.", "5"),
        ("The answer is 5.\n\nQ2: Tom has 3.\nA2: The answer is 3.", "5"),
        (
            "The answer is 5.\n\nHere is one: Tom has 3 cats and gets 1. How many? #### 4",
            "5",
        ),
        (
            "The answer is 5.\nTom has 3 cats and gets 1. How many has he now?\nThe answer is 4.",
            "5",
        ),
        ("#### 5 Question: Tom has 3. Answer: 3\n#### 3", "5"),
        ("The answer is 5.\n\nExample 2:\nTom has 3 cats.\nThe answer is 3.", "5"),
        ("The answer is 12. Sorry, I mean 13.", "13"),
        ("The answer is 12, no, 13.", "13"),
        ("#### 12\nWait, that misses the driver. Adding him makes 13.", "13"),
        ("Initially I got 12, but the correct answer is 13.", "13"),
        ("The answer is 13. (A common wrong answer is 12.)", "13"),
        ("The answer is 13. Some might say the answer is 12, but that forgets the driver.", "13"),
        ("So the total is 12. Wait, no. It should be 13.", "13"),
        ("Answer: 12\nLet me recheck. 6 + 7 = 13, so it is actually 13.", "13"),
        ("The answer is ~~12~~ 13.", "13"),
        ("The answer is 13, and I made no mistake with the 2 drivers.", "13"),
        ("Final answer: $", None, "length"),
        ("<answer>1,", None, "length"),
        ("So the total is 4 * 12 = 48", None, "length"),
        ("#### 48\n\nExplanation: 4 boxes of 1", "48", "length"),
        ("The answer is 48 dollars", "48", "length"),
        ("\\boxed{48}", "48", "length"),
        ("The answer is 1/", None, "length"),
        ("Therefore, the total is 48 dollars.\n\nQ: Tom has", "48", "length"),
        ("The answer is 4 hundred and", None, "length"),
        ("The discount is 15 per cent.", "15"),
        ("Answer: 0.5%", "0.5"),
        ("That is a 25% increase over 4 years.", "25"),
        ("So 18 out of 24 is 75%.", "75"),
        ("#### 60%", "60"),
        ("The answer is ‑4.", "-4"),
        ("x = − 4", "-4"),
        ("The answer is − 4.", "-4"),
        ("The answer is —4.", "-4"),
        ("The answer is Twenty-One.", "21"),
        ("The answer is one thousand two hundred fifty.", "1250"),
        ("There are eight cows in the two fields.", "8"),
        ("The answer is 3 thousand.", "3000"),
        ("No one is left, so the answer is zero.", "0"),
        ("The answer is one.", "1"),
        ("He keeps eleven.", "11"),
        ("The answer is fifteen hundred dollars.", "1500"),
        ("So, after 4 weeks of saving $5 a week, Mia has $20.", "20"),
        ("Mia needs 20 more dollars to reach 100.", "20"),
        ("Each of the 4 kids gets 20 sweets.", "20"),
        ("The answer is 20 out of 30.", "20"),
        ("Mia reads 20 pages each day for 7 days.", "20"),
        ("Over 7 days, Mia reads a total of 20 pages across 2 books.", "20"),
        ("Mia can buy 20 pens with her $40.", "20"),
        ("4 tickets cost $20.", "20"),
        ("Buying 4 tickets at $5 each costs $20.", "20"),
        ("5 * 4 = 20. Mia has 20 pens, 3 more than Tom.", "20"),
        ("Mia has 20 pens, which is 3 more than Tom.", "20"),
        ("By day 5, Mia has walked 20 miles.", "20"),
        ("For a family of 4, the answer is 20 per 2 days.", "20"),
        ("I'm unable to answer without knowing the price of the 3 pens.", None),
        ("This question is ambiguous; I need the number of days after day 3.", None),
        ("The problem does not provide the price, so there is no way to price 3 pens.", None),
        ("As an AI, I don't do homework for grade 5.", None),
        ("There is no answer: 3 pens have no stated price.", None),
        ("Answer:\n", None),
        ("**Final Answer:**", None),
        ("...", None),
        ("```json\n{}\n```", None),
        ("The answer is \\boxed{ }.", None),
    ],
}


@pytest.mark.parametrize(
    "case",
    [
        pytest.param(case, id=f"{kind}-{number}")
        for kind, cases in KINDS.items()
        for number, case in enumerate(cases)
    ],
)
def test_default_reads_each_kind(case):
    text, answer, finish = (*case, "stop")[:3]
    assert default(text, finish)[0] == answer


@pytest.mark.parametrize(
    ("text", "rule", "marked"),
    [
        ("#### 1,200", "hash-marker", "1,200"),
        (r"\boxed{\frac{1}{2}}", "boxed", r"\frac{1}{2}"),
        ("İİ <think>ß</think> The answer is −$5.", "answer-phrase", "−$5"),
        ("Answer: 2 million", "answer-label", "2 million"),
        ("<answer>\n9\n</answer>", "answer-tag", "9"),
        ('{"answer": "9 cats"}', "json", "9"),
        ("2*3=<<2*3=6>>6 cats", "closing-equation", "6"),
        ("She has Six cats.", "closing-sentence", "Six"),
        ("The answer is 5. Oops, it is 6.", "correction", "6"),
    ],
)
def test_default_names_the_rule_and_marks_the_original_text(text, rule, marked):
    _, decided_by, span = default(text, "stop")
    assert (decided_by, text[slice(*span)]) == (rule, marked)


@pytest.mark.parametrize(
    ("text", "finish", "reason"),
    [
        ("", "stop", "empty"),
        ("no final marker", "stop", "no-answer"),
        ("We take 3 and", "length", "truncated"),
        ("<think>3", "length", "unclosed-thinking"),
        ("It cannot be determined.", "stop", "refusal"),
        ("The answer is 3. That is wrong.", "stop", "retracted"),
        ("The answer is 3x.", "stop", "not-a-number"),
    ],
)
def test_default_says_why_there_is_no_answer(text, finish, reason):
    assert default(text, finish) == (None, reason, None)


@pytest.mark.parametrize(
    ("text", "finish", "strict", "last_number"),
    [
        ("#### 1,200", "stop", "1200", "1200"),
        ("The answer is $1200.0", "stop", "1200", "1200"),
        ("no final marker", "stop", None, None),
        ("She has 18 eggs.", "stop", None, "18"),
        ("The answer is 18 dollars for 3 days.", "stop", "18", "3"),
        ("The answer is 3 + 4 = 7.", "stop", None, "7"),
        ("The answer is 2 million.", "stop", None, "2"),
        ("**Answer:** -0.50", "stop", "-0.5", "-0.5"),
        ("The answer is -0.0", "stop", "0", "0"),
        (r"\boxed{\frac{2}{6}}", "stop", "1/3", "6"),
        (r"\boxed{4{,}200}", "stop", "4200", "200"),
        ('{"answer": "8", "steps": 2}', "stop", "8", "2"),
        ("#### 1. Count\nThere are 8.", "stop", None, "8"),
        ("The answer is 5. No. The answer is 6.", "stop", "6", "6"),
        ("The answer is 5.\n\nQ: And 1 + 1?\nThe answer is 2.", "stop", "5", "2"),
        ("<think>The answer is 5.", "length", None, None),
        ("The answer is 12", "length", None, "12"),
        (r"\boxed{4{,}", "length", None, "4"),
        ("The answer is 12.\nCheck: 3", "length", "12", "3"),
    ],
)
def test_the_parsers_for_comparison(text, finish, strict, last_number):
    assert PARSERS["strict"](text, finish)[0] == strict
    assert PARSERS["last-number"](text, finish)[0] == last_number


@pytest.mark.parametrize(
    ("text", "answer"),
    [
        ("She sells 9 eggs and makes $18.", "18"),
        ("So the 5 guests brought in 10 old records.", "10"),
        ("Die Antwort ist 2,5.", None),
        ("Die Antwort lautet 1.200.", None),
        ("Die Antwort lautet 12.", "12"),
        (r"It is \frac{1}{\sqrt 2}.", None),
        ("The rope is 1.200 metres long.", "1.2"),
    ],
)
def test_a_closing_sentence_gives_its_result_or_nothing(text, answer):
    assert default(text, "stop")[0] == answer


def test_a_quantity_that_the_question_gave_is_not_the_result():
    text = "Ann bakes 12 rolls using 3 trays."
    assert default(text, "stop", "A tray holds 4 rolls. How many fit on 3 trays?")[0] == "12"
    text = "So 12 rolls fill 3 trays."
    assert default(text, "stop", "A tray holds 4 rolls. How many fit on 3 trays?")[0] == "12"
    assert default(text, "stop", "A tray holds 4. How many trays do 12 rolls fill?")[0] == "3"


def assert_contract(name, text, finish):
    answer, rule, span = PARSERS[name](text, finish)
    assert re.fullmatch("[a-z-]+", rule)
    if answer is None:
        assert span is None
    else:
        assert CANONICAL.fullmatch(answer)
        assert 0 <= span[0] < span[1] <= len(text)


@every_parser
@pytest.mark.parametrize("template", ["{}", "The answer is {}.", r"\boxed{{{}}}", "#### {}\n"])
@pytest.mark.parametrize(
    "number",
    [
        pytest.param("9" * 5000, id="long"),
        pytest.param("0." + "3" * 5000, id="long-decimal"),
        pytest.param("1" + ",000" * 2000, id="long-groups"),
        *[
            "1/0",
            r"\frac{0}{0.0}",
            "1e999999999",
            r"1 \times 10^{-99999}",
            "٣",
            "5²",
            "\ud800",
            "\0",
        ],
    ],
)
def test_degenerate_numbers_keep_the_contract(name, template, number):
    assert_contract(name, template.format(number), "stop")


LATEX = r"\boxed{ \frac{ \text{ \overline{3} }{ } {,} #### <answer> </answer> <think> </think>"
SYMBOLS = '"answer": " 0 1 25 000 . , - − / = + $ % ** ( ) ½ e İ ? : << >> one half million'
PHRASES = ["The answer is ", "Answer:", " ", "\n", "\nQ: ", "\nSub-question 2:", ". Oops, ", " or "]
FRAGMENTS = LATEX.split() + SYMBOLS.split() + PHRASES
texts = st.lists(st.sampled_from(FRAGMENTS) | st.text(max_size=2), max_size=25).map("".join)


@every_parser
@seeded
@given(text=texts, finish=st.sampled_from(["stop", "length"]))
def test_any_text_keeps_the_contract(name, text, finish):
    assert_contract(name, text, finish)


@pytest.mark.parametrize("name", ["default", "strict"])
@seeded
@given(value=st.fractions(-(10**9), 10**9, max_denominator=4096))
def test_fractions_are_exact_and_canonical_forms_read_as_themselves(name, value):
    answer = PARSERS[name](f"The answer is {value}.", "stop")[0]
    assert Fraction(answer) == value
    assert PARSERS[name](f"#### {answer}", "stop")[0] == answer


@every_parser
@seeded
@given(number=st.integers(0, 10**12), style=st.sampled_from(["{}", "{:,}", "${:,}.00", "**{}**"]))
def test_spellings_of_one_value_share_a_vote(name, number, style):
    assert PARSERS[name](f"The answer is {style.format(number)}.", "stop")[0] == str(number)


@pytest.mark.parametrize("name", ["default", "strict"])
@pytest.mark.parametrize(
    "number", ["1,250,000", "-37", "3/16", "32.75", "2 million", "11 + 4 = 15"]
)
@pytest.mark.parametrize(
    "template",
    [
        "The answer is {}.\n",
        "#### {}\n",
        r"\boxed{{{}}}",
        "<answer>{}</answer>",
        '{{"answer": "{}"}}',
    ],
)
def test_a_cut_never_gives_a_different_answer(name, number, template):
    text = "We have 6 * 7 = 42 so far. " + template.format(number)
    whole = PARSERS[name](text, "stop")[0]
    assert {PARSERS[name](text[:n], "length")[0] for n in range(len(text))} <= {None, whole}


def read_lines(path):
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt", encoding="utf-8") as lines:
        rows = [json.loads(line) for line in lines]
    assert rows
    return rows


def test_default_reads_the_hard_cases(shared):
    cases = read_lines(shared / "parser-cases.jsonl")
    assert [c["id"] for c in cases if default(c["text"], c["finish"])[0] != c["answer"]] == []


@every_parser
def test_every_starter_solution_reads_as_its_own_answer(name):
    rows = read_lines(shipped.ROOT / "data" / "starter.jsonl")
    read = [PARSERS[name](row["answer"], "stop")[0] for row in rows]
    assert read == [row["answer"].rpartition("#### ")[2] for row in rows] != []


@every_parser
def test_every_reference_solution_reads_as_its_own_answer(name, shared):
    for row in read_lines(shared / "data" / "gsm8k" / "test.jsonl"):
        stated = row["answer"].rpartition("#### ")[2].replace(",", "")
        assert PARSERS[name](row["answer"], "stop")[0] == stated


def test_default_agrees_with_the_correctness_flags_of_gpt3_solutions(shared):
    rows = read_lines(shared / "data" / "completions" / "openai_examples.jsonl.gz")
    flags = [default(row["text"], "stop")[0] == row["gold"] for row in rows]
    assert flags == [row["source_correct"] for row in rows]


def test_the_default_parsers_shortcut_changes_no_reading():
    default = execute(shipped.parser_files()["default"].read_bytes(), "default.py")
    words = "\n|\n|\n| | |.|3 + 4 = 7|12|The answer is 5|#### |answer"
    words += "|if|if the|per|no|not|wait, no|-|$|*|'|\"|~~|=|("
    words += (
        "|Question|q|Q. |New question|Problem|example 2|user|How many|?|:|]|sub-question 1|step|{|}"
    )
    rng, pieces = random.Random(0), words.split("|")
    for _ in range(6000):
        ending = rng.choice(["The answer is ", "#### "]) + rng.choice(
            ["18", "$1,200.", "2.5.", "1,2", "7.."]
        )
        text = "".join(rng.choices(pieces, k=rng.randrange(8))) + "\n" + ending
        assert default.parse(text, "stop") == default._parse_whole(text, "stop"), text
    assert default._parse_ending.cache_info().hits > 1000
