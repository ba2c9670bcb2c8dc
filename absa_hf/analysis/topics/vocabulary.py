"""Candidate names for found topics, most of them from the topic lists in recipes/general/."""

import re

# A statement that is nearest to one of these is a verdict on the whole.
OVERALL_NAMES = ("overall satisfaction", "overall experience", "general verdict", "recommendation")

_NAMES_BY_DOMAIN = {
    "money": """price, value for money, fees, extra charges, billing, billing errors, payments,
        payment errors, refunds, compensation, free trial, cancellation, contract terms,
        offers and discounts, promo codes, loyalty scheme, gift cards, insurance claims, warranty,
        fraud, scams, upselling, loans, transfers, cards, invoices""",
    "service": """customer service, staff attitude, staff knowledge, service speed, response time,
        waiting times, hold times, call centre, live chat, email, tech support, communication,
        complaint handling, appointments, booking, check-in, checkout, opening hours, queues,
        repairs, installation, technicians, honesty, paperwork, availability, accessibility""",
    "orders": """delivery, late orders, couriers, tracking, packaging, shipping damage, returns,
        missing items, order accuracy, click and collect, stock, choice""",
    "software": """crashes, bugs, stability, lag or freezing, loading times, performance,
        outages, updates, login, password reset, registration, verification, account management,
        security, privacy, ads, spam, notifications, user interface, usability, navigation, search,
        features, missing features, settings, sync, offline use, data loss, downloads, playback,
        integrations, compatibility, website, setup, documentation, messaging, maps, reports,
        templates, software, content library, subtitles, playlists, accuracy""",
    "games": """gameplay, graphics, story, characters, soundtrack, controls, difficulty,
        multiplayer, cheaters, progression, rewards""",
    "devices": """battery life, charging, screen, picture quality, sound quality, microphone,
        camera, call quality, signal, wifi, bluetooth, internet speed, storage, overheating, ports,
        buttons, cables, remote control, hardware faults, noise, energy use, water resistance,
        accessories""",
    "products": """product quality, build quality, durability, reliability, breakages, leaks,
        design, colour, materials, fabric, size, weight, fit, comfort, capacity, assembly,
        instructions, smell, safety, effectiveness, side effects, ingredients, sustainability""",
    "venues": """cleanliness, atmosphere, decor, music, location, views, parking, toilets, bathroom,
        beds, amenities, swimming pool, temperature, lighting, maintenance, crowding, seating,
        signage, shops, equipment, exhibits, guided tours, food quality, taste, freshness,
        portion size, menu, breakfast, desserts, drinks, coffee""",
    "travel": """delays, punctuality, timetables, boarding, baggage, seat comfort, legroom, drivers,
        in-flight entertainment, lounges, security screening, passport control, tickets,
        public transport, fuel economy""",
    "work": """pay, benefits, work-life balance, workload, managers, leadership, coworkers, culture,
        career growth, training, job security, remote work, diversity, scheduling, recruitment""",
    "care and teaching": """doctors, nursing, quality of treatment, diagnosis, prescriptions, pain,
        instructors, course content, assignments, pace, writing, plot""",
}
TOPIC_NAMES = [name.strip() for names in _NAMES_BY_DOMAIN.values() for name in names.split(",")]

# Pronouns, and nouns for whatever is being reviewed.
_GENERIC_TERM = re.compile(
    r"(?:\w+ )?(?:a+p+|apk|application)s?|it|its|th(?:is|at|ese|ey|em)|everything"
    r"|(?:(?:the|this|these|an?|my|your|their) )?(?:one|thing|stuff|product|item|purchase|place"
    r"|company|business|experience)s?"
)


def is_generic_term(term: str) -> bool:
    """Return whether `term` has no letters, or does not say what a statement is about."""
    words = " ".join(re.findall(r"[^\W\d_]+", term.lower()))
    return not words or bool(_GENERIC_TERM.fullmatch(words))
