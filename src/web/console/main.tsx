import { mount } from '../mount.ts';
import { App } from './app.tsx';

mount(<App />);
