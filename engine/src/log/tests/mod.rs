mod crashes;
mod damage;
mod reading;
mod writing;
