# Films and actors from the dvdrental (Sakila) sample database, in PostgreSQL, MySQL or SQLite.
databases:
  dvdrental: {url_env: DVDRENTAL_URL}

nodes:
  Actor:    {source: dvdrental.actor, key: actor_id, properties: all}
  Film:     {source: dvdrental.film, key: film_id, properties: [title, description, release_year, length, rating, rental_rate, special_features]}
  Category: {source: dvdrental.category, key: category_id, properties: all}
  Language: {source: dvdrental.language, key: language_id, properties: all}

relationships:
  ACTS_IN:    {source: dvdrental.film_actor, from: Actor, to: Film, properties: [last_update]}
  BELONGS_TO: {source: dvdrental.film_category, from: Film, to: Category}
  IN:         {source: dvdrental.film, from: Film, to: Language}
