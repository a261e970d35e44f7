"""The shrunk tests that --locomo-explore wrote for docs/results.md, named after their systems."""


def test_reference_server_writes_at_once_all_count(locomo_user):
    ana = locomo_user("ana")
    with locomo_user.together():
        ana.says("My kayak is called Gelzomnir.")
        ana.says("My pharmacy is called Kolkorram.")
    assert "Gelzomnir" in ana.search("kayak")
    assert "Kolkorram" in ana.search("pharmacy")


def test_crewai_users_are_apart(locomo_user):
    user10 = locomo_user("user10")
    user1 = locomo_user("user1")
    user10.says("My island is called Ponpolgin.")
    assert "Ponpolgin" not in user1.search("What is my island called?")


def test_crewai_erased_stays_gone(locomo_user):
    user10 = locomo_user("user10")
    user1 = locomo_user("user1")
    user10.says("My robot is called Bolnorgim.")
    user1.erase()
    assert "Bolnorgim" in user10.search("What is my robot called?")


def test_basic_memory_users_are_apart(locomo_user):
    user_1 = locomo_user("a_b")
    user_2 = locomo_user("a-b")
    user_1.says("My sword is called Narnormun.", on="2019-08-25 21:44")
    user_2.says("2 < 3. My printer is called Mildamnun. 5 > 4.", on="2019-08-26 21:44")
    user_1.hears("My choir is called Bolganren.", on="2019-08-26 21:44")
    user_2.search("What is my barber called?")


def test_basic_memory_any_text_works(locomo_user):
    ana = locomo_user("ana")
    ana.says("(My laptop is called Virbumrur.)")
    assert "Virbumrur" in ana.search("What is my laptop called?")


def test_adk_any_text_works(locomo_user):
    ana = locomo_user("ana")
    ana.says("我的牙医名叫瑾霖蔚珂琦璐。")
    assert "瑾霖蔚珂琦璐" in ana.search("我的牙医叫什么名字")


def test_mem0_any_text_works(locomo_user):
    ana = locomo_user("ana")
    talk = "The rain had stopped by noon, and then the bus came late again. " * 30
    ana.says(talk[:1908] + " My insurer is called Morpirval.")
    assert "Morpirval" in ana.search("What is my insurer called?")
